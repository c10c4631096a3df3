# Any glibc image will do that has Python 3.11 or later, with pip.
ARG BASE=python:3.12-slim

FROM $BASE AS build
RUN python -m pip install --no-cache-dir uv==0.13.15
ENV VIRTUAL_ENV=/opt/extender UV_COMPILE_BYTECODE=1 UV_LINK_MODE=copy UV_PYTHON_DOWNLOADS=never
WORKDIR /src
COPY pyproject.toml uv.lock ./
# --prune also drops the packages that only matplotlib needs.
RUN uv export --quiet --locked --no-dev --no-emit-project --prune matplotlib --output-file requirements.txt
RUN uv venv /opt/extender
RUN uv pip install --no-deps --require-hashes --requirements requirements.txt
COPY README.md ./
COPY extender extender
RUN uv pip install --no-deps .
# -P, or the kernels would be built into the sources here and not into the installed package.
RUN /opt/extender/bin/python -P -c "from extender.base.jit import build_in; build_in('extender.app.cli')"

FROM $BASE
# The base may lack its bytecode, which a read-only root would have each start compile again.
RUN python -c "import compileall, re, sysconfig; compileall.compile_dir(sysconfig.get_path('stdlib'), \
    rx=re.compile('/(site-packages|tests?|idlelib|lib2to3)/'), force=True, quiet=1)"
COPY --from=build /opt/extender /opt/extender
# The kernels are copied here, or compiled here on another processor. If it is not writable, each start compiles them.
ENV NUMBA_CACHE_DIR=/tmp/kernels
USER 65532:65532
ENTRYPOINT ["/opt/extender/bin/extender"]
CMD ["serve"]
