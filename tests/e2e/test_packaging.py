"""What is shipped: the declared packages, an install outside the checkout, the Dockerfile's steps and the workflow."""

import ast
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
import zipfile
from importlib.metadata import packages_distributions

import pytest
import yaml

from extender.base import jit
from tests.support.processes import ROOT, TOOLS, Extender

SHIPPED = ["extender", "pyproject.toml", "uv.lock", "README.md"]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
# Only the modules in use get bytecode, and only once.
QUICK = {"UV_COMPILE_BYTECODE": "0", "PYTHONDONTWRITEBYTECODE": "", "NUMBA_OPT": "0"}


@pytest.fixture
def uv():
    found = shutil.which("uv", path=f"{TOOLS}/uv/bin{os.pathsep}{os.environ['PATH']}")
    return found or (pytest.fail if os.environ.get("CI") else pytest.skip)("uv is missing; run make install")


def run(*command, cwd, **environment):
    result = subprocess.run(command, cwd=cwd, env=os.environ | environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def copy(name, folder):
    if (ROOT / name).is_dir():
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    else:
        shutil.copy(ROOT / name, folder)


def serve_the_demo(folder, command, **environment):
    """Checks an answer, and returns the log."""
    with Extender(folder, "--demo", command=command, **environment) as extender:
        answer = extender.ready(240).post("filter", {"Pod": {}, "NodeNames": ["cloud-4", "cloud-3"]}).json()
    assert answer["NodeNames"] == ["cloud-3"]
    return extender.log()


def imported_in(folder):
    for file in (ROOT / folder).rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.Import):
                yield from (alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                yield node.module.partition(".")[0]


def package_names(requirements):
    return {re.match(r"[\w.-]+", one)[0].lower().replace("_", "-") for one in requirements}


@pytest.mark.parametrize("folder", ["extender", "tests", "bench"])
def test_every_imported_package_is_declared(folder):
    for_development = [] if folder == "extender" else PROJECT["dependency-groups"]["dev"]
    declared = package_names(PROJECT["project"]["dependencies"] + for_development)
    foreign = set(imported_in(folder)) - sys.stdlib_module_names - {"extender", "tests", "bench"}
    providers = packages_distributions()
    assert foreign and not {name for name in foreign if not package_names(providers.get(name, [])) & declared}


def test_serve_imports_neither_the_simulator_nor_matplotlib(tmp_path):
    log = serve_the_demo(tmp_path, [sys.executable, "-X", "importtime", "-m", "extender"])
    modules = set(re.findall(r"^import time:.*\| +(\S+)$", log, re.MULTILINE))
    assert "extender.app.service" in modules and not modules & {"extender.tools.simulate", "matplotlib"}


def test_a_plain_install_from_git_has_the_wheels_files_and_serves_and_reports(tmp_path, uv):
    source = tmp_path / "src"
    source.mkdir()
    for name in SHIPPED:
        copy(name, source)
    for step in ("init", "add .", "-c user.name=test -c user.email=test@example.com commit -m test"):
        run("git", *step.split(), cwd=source)
    run(uv, "build", "--wheel", f"--python={sys.executable}", f"--out-dir={tmp_path}", cwd=source)
    run(uv, "venv", f"--python={sys.executable}", "venv", cwd=tmp_path)
    run(uv, "pip", "install", "--python=venv", f"git+{source.as_uri()}", cwd=tmp_path, **QUICK)
    shutil.rmtree(source)

    (packages,), (wheel,) = tmp_path.glob("venv/lib/*/site-packages"), tmp_path.glob("*.whl")
    files = {str(one.relative_to(packages)) for one in packages.glob("extender/**/*") if one.is_file()}
    with zipfile.ZipFile(wheel) as archive:
        assert files == {name for name in archive.namelist() if name.startswith("extender/")}

    command = tmp_path / "venv/bin/extender"
    serve_the_demo(tmp_path, [command], **QUICK)
    run(command, "simulate", "hybrid-pool", "--report=report.html", cwd=tmp_path, **QUICK)
    assert "<table" in (tmp_path / "report.html").read_text()


def test_the_dockerfiles_steps_give_an_entry_point_that_serves_without_compiling(tmp_path, uv):
    """On the host, as `make test-image` is too slow for every run."""
    source = tmp_path / "src"
    source.mkdir()
    settings = {}
    for line in (ROOT / "Dockerfile").read_text().replace("\\\n", "").splitlines():
        step, _, rest = re.sub(r"/(opt|tmp)/", rf"{tmp_path}/\1/", line).partition(" ")
        if step == "ENV":
            settings |= dict(pair.split("=") for pair in rest.split()) | QUICK
        elif step == "COPY" and not rest.startswith("--from"):
            for name in rest.split()[:-1]:
                copy(name, source)
        elif step == "RUN" and not re.search(
            "pip install --no-cache-dir uv|compileall", rest
        ):  # those would change this host
            program, *arguments = shlex.split(rest)
            python = {} if arguments[0] == "pip" else {"UV_PYTHON": sys.executable}  # it would outrank VIRTUAL_ENV
            run(uv if program == "uv" else program, *arguments, cwd=source, **settings, **python)
        elif step == "ENTRYPOINT":
            entry_point = json.loads(rest)
    shutil.rmtree(source)
    (packages,) = tmp_path.glob("opt/extender/lib/*/site-packages")
    assert not (packages / "matplotlib").exists()

    log = serve_the_demo(tmp_path, entry_point, NUMBA_DEBUG_CACHE="1", PYTHONUNBUFFERED="1", **settings)
    did = set(re.findall(rf"data (loaded|saved) \w+ '{re.escape(settings['NUMBA_CACHE_DIR'])}/", log))
    assert did == ({"loaded"} if jit.portable_target() else {"saved"})


@pytest.mark.parametrize(("lacks", "target"), [("avx512f", "x86-64-v3"), ("avx2", None), ("bmi2", None)])
def test_the_built_in_kernels_are_only_for_a_processor_that_has_their_instructions(monkeypatch, lacks, target):
    features = ["avx", "avx2", "avx512f", "bmi", "bmi2", "f16c", "fma", "lzcnt", "movbe", "xsave"]
    monkeypatch.setattr("platform.machine", lambda: "x86_64")
    monkeypatch.setattr(jit, "get_host_cpu_features", lambda: {name: name != lacks for name in features})
    assert jit.portable_target() == target


def test_the_workflows_pass_actionlint(need):
    workflows = list(ROOT.glob(".github/workflows/*.yaml"))
    assert workflows
    run(need("actionlint"), *workflows, cwd=ROOT)


def test_the_chart_and_the_package_have_one_version():
    chart = yaml.safe_load((ROOT / "deploy/chart/Chart.yaml").read_text())
    assert chart["version"] == chart["appVersion"] == PROJECT["project"]["version"]
