"""Keeps what is slow to build in .tools/nodes, until its inputs change."""

import hashlib
import shutil
import time
from pathlib import Path

from tests.support.processes import TOOLS

CACHE = TOOLS / "nodes"


def cached(name, inputs, build):
    """A folder that `build` has filled. An input is text, a file, or a folder of files."""
    folder, unfinished = CACHE / f"{name}.{_digest(inputs)}", CACHE / f"{name}.part"
    if not folder.exists():
        for outdated in CACHE.glob(f"{name}.*"):
            shutil.rmtree(outdated)
        unfinished.mkdir(parents=True)
        print(f"Building {name}...", end=" ", flush=True)
        began = time.monotonic()
        build(unfinished)
        unfinished.rename(folder)
        print(f"{time.monotonic() - began:.0f} s", flush=True)
    return folder


def _digest(inputs):
    digest = hashlib.sha256()
    for one in inputs:
        if not isinstance(one, Path):
            digest.update(one.encode())
            continue
        for file in [one, *sorted(one.rglob("*"))]:
            if file.is_file() and "__pycache__" not in file.parts:
                digest.update(bytes(file.relative_to(one)) + file.read_bytes())
    return digest.hexdigest()[:12]
