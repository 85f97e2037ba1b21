"""Reads an installed engine's version from package metadata, without importing the engine."""

import os
import re
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from autolaunch.core import blocking
from autolaunch.core.versions import PYTHON
from autolaunch.host import torch_files

_TIMEOUT_S = 5
_PRINT_VERSIONS = """
import importlib.metadata as m, json, sys
def version(name):
    try:
        return m.version(name)
    except m.PackageNotFoundError:
        return None
print(json.dumps({name: version(name) for name in sys.argv[1:]}))
"""
# These are the words of a local version label, as in 0.11.0+rocm700 or 0.11.1.dev3+g1a2b3c4.cu129.
_LABELS = {
    "cuda": r"cu\d+",
    "rocm": r"rocm\d*",
    "xpu": "xpu",
    "cpu": "cpu",
    "tpu": "tpu",
    "hpu": r"(?:hpu|gaudi)\d*",
    "neuron": r"neuron\d*",
}
# These packages add an accelerator to a torch that was built for the CPU or for CUDA.
_BACK_ENDS = {
    "tpu_inference": "tpu",
    "habana_frameworks": "hpu",
    "torch_neuronx": "neuron",
    "torch_npu": "npu",
    "torch_xla": "tpu",
}


class Installation(NamedTuple):
    version: str | None = None
    cpu_build: bool = False
    python: str | None = None


def locate(program: str, env: Mapping[str, str], cwd: str) -> str | None:
    return shutil.which(
        os.path.join(cwd, program) if "/" in program else program, path=env.get("PATH")
    )


def inspect(
    program: str, distributions: Sequence[str], env: Mapping[str, str], cwd: str
) -> Installation:
    python = _interpreter(program, env, cwd) if distributions else None
    answer = python and (
        _from_folder_names(python, distributions, env)
        or blocking.program([python, "-c", _PRINT_VERSIONS, *distributions], env, _TIMEOUT_S)
    )
    found = {k: v for k, v in answer.items() if v} if isinstance(answer, dict) else {}
    cpu_build = any(name.endswith("-cpu") or "cpu" in version for name, version in found.items())
    return Installation(next(iter(found.values()), None), cpu_build, python)


def platform(python: str | None, version_text: str | None) -> str | None:
    """Returns what the engine is built for, such as "cuda" or "rocm", or None if unknown."""
    if (in_label := _platform_in_label(version_text or "")) or python is None:
        return in_label
    try:
        for package, name in _BACK_ENDS.items():
            if torch_files.usual_folder(python, package):
                return name
        torch = torch_files.read(torch_files.usual_folder(python))
    except OSError:
        return None
    if torch is None:
        return None
    built_for = {"rocm": torch.hip, "cuda": torch.cuda, "xpu": torch.xpu}
    return next((name for name, has in built_for.items() if has), _platform_in_label(torch.version))


def _platform_in_label(version_text: str) -> str | None:
    words = re.split(r"[._-]", version_text.lower().partition("+")[2])
    named = (name for name, form in _LABELS.items() for word in words if re.fullmatch(form, word))
    return next(named, None)


def _from_folder_names(
    python: str, distributions: Sequence[str], env: Mapping[str, str]
) -> dict[str, str]:
    """Reads the versions in a virtual or conda environment without starting its interpreter."""
    prefix = Path(python).parent.parent
    if not any((prefix / mark).exists() for mark in ("pyvenv.cfg", "conda-meta")):
        return {}
    folders = [
        *map(Path, filter(None, env.get("PYTHONPATH", "").split(":"))),
        *prefix.glob("lib/python3*/site-packages"),
    ]
    found: dict[str, str] = {}
    for name in distributions:
        for folder in folders:
            for path in folder.glob(f"{name.replace('-', '_')}-*.dist-info"):
                found.setdefault(name, path.stem.partition("-")[2])
    return found


def _interpreter(program: str, env: Mapping[str, str], cwd: str) -> str | None:
    path = locate(program, env, cwd)
    if path is None or PYTHON.fullmatch(Path(path).name):
        return path
    try:
        with open(path, "rb") as script:
            first_line = os.fsdecode(script.readline(4096))
    except OSError:
        return None
    words = first_line[2:].split() if first_line.startswith("#!") else []
    named = next((word for word in words if PYTHON.fullmatch(Path(word).name)), None)
    # Installers write a /bin/sh first line where the interpreter's path is too long for one.
    return locate(named or str(Path(path).resolve().with_name("python")), env, cwd)
