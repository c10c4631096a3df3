FROM python:3.12-slim AS build
RUN pip install --no-cache-dir uv==0.13.15
ENV UV_PROJECT_ENVIRONMENT=/opt/extender UV_COMPILE_BYTECODE=1 UV_LINK_MODE=copy UV_PYTHON_DOWNLOADS=never
WORKDIR /src
COPY pyproject.toml uv.lock ./
RUN uv sync --locked --no-dev --no-install-project
COPY README.md ./
COPY extender extender
RUN uv sync --locked --no-dev --no-editable

FROM python:3.12-slim
COPY --from=build /opt/extender /opt/extender
# With nothing writable at /tmp, the kernels are compiled at each start and not kept.
ENV NUMBA_CACHE_DIR=/tmp/kernels MPLCONFIGDIR=/tmp/matplotlib
USER 65532:65532
ENTRYPOINT ["/opt/extender/bin/extender"]
CMD ["serve"]
