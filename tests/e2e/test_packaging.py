"""Installed outside the checkout: as the Dockerfile does it, and from a wheel and a git URL."""

import json
import os
import shlex
import shutil
import subprocess
import sys

import pytest

from tests.support.processes import ROOT, TOOLS, Extender

SHIPPED = ["extender", "pyproject.toml", "uv.lock", "README.md"]


@pytest.fixture
def uv():
    found = shutil.which("uv", path=f"{TOOLS}/uv/bin{os.pathsep}{os.environ['PATH']}")
    return found or (pytest.fail if os.environ.get("CI") else pytest.skip)("uv is missing; run make install")


def run(*command, cwd, **environment):
    result = subprocess.run(command, cwd=cwd, env=os.environ | environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout


def copy(name, folder):
    if (ROOT / name).is_dir():
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    else:
        shutil.copy(ROOT / name, folder)


def serves_the_demo(folder, command, **environment):
    with Extender(folder, "--demo", command=command, **environment) as extender:
        answer = extender.ready(240).post("filter", {"Pod": {}, "NodeNames": ["cloud-4", "cloud-3"]}).json()
    return answer["NodeNames"] == ["cloud-3", "cloud-4"]


def test_the_dockerfiles_steps_give_an_entry_point_that_serves(tmp_path, uv):
    source, settings = tmp_path / "src", {"UV_PYTHON": sys.executable}
    source.mkdir()
    for line in (ROOT / "Dockerfile").read_text().splitlines():
        step, _, rest = line.replace("/tmp/", "/scratch/").partition(" ")
        rest = rest.replace("/opt/", f"{tmp_path}/opt/").replace("/scratch/", f"{tmp_path}/scratch/")
        if step == "ENV":
            settings |= dict(pair.split("=") for pair in rest.split()) | {"UV_COMPILE_BYTECODE": "0"}
        elif step == "COPY" and not rest.startswith("--from"):
            for name in rest.split()[:-1]:
                copy(name, source)
        elif step == "RUN" and rest.startswith("uv "):
            run(uv, *shlex.split(rest)[1:], cwd=source, **settings)
        elif step == "ENTRYPOINT":
            entry_point = json.loads(rest)
    shutil.rmtree(source)
    assert serves_the_demo(tmp_path, entry_point, **settings)
    assert list(tmp_path.glob("scratch/kernels/*/*.nbc")) and not list(tmp_path.glob("opt/**/*.nbc"))
    run(*entry_point, "simulate", "hybrid-pool", "--report=report.html", cwd=tmp_path, **settings)
    assert "<table>" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize("form", ["wheel", "git"])
def test_an_install_outside_the_checkout_serves(tmp_path, uv, form):
    source = tmp_path / "src"
    source.mkdir()
    for name in SHIPPED:
        copy(name, source)
    if form == "wheel":
        run(uv, "build", "--wheel", f"--python={sys.executable}", cwd=source)
        (package,) = source.glob("dist/*.whl")
    else:
        for step in ("init", "add .", "-c user.name=test -c user.email=test@example.com commit -m test"):
            run("git", *step.split(), cwd=source)
        package = f"git+{source.as_uri()}"
    run(uv, "venv", f"--python={sys.executable}", "venv", cwd=tmp_path)
    run(uv, "pip", "install", "--python=venv", str(package), cwd=tmp_path)
    shutil.rmtree(source)
    assert serves_the_demo(tmp_path, [tmp_path / "venv/bin/extender"])
