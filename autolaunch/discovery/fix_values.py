"""Finds the programs and folders of this machine that a fix may point the engine at."""

import itertools
import os
import shutil
from dataclasses import replace
from pathlib import Path

from autolaunch.core.failure import Failure
from autolaunch.engines.workload import Workload

_TOOLKITS = ("usr/local/cuda", "usr/local/cuda-*", "opt/cuda", "usr/lib/cuda")
_TOOLKITS_IN_ENVIRONMENT = "lib/python3*/site-packages/nvidia/cu*"


def filled(failure: Failure, workload: Workload, caches: Path) -> Failure:
    """A fix keeps the placeholder of whatever is not there, and is then not tried."""
    if not any(fix.placeholders for fix in failure.fixes):
        return failure
    path, python = workload.command.env.get("PATH", os.defpath), workload.python
    python_bin = Path(python).parent if python else None
    roots = [
        root for pattern in _TOOLKITS for root in sorted(Path("/").glob(pattern), reverse=True)
    ]
    if nvcc := shutil.which("nvcc", path=path):
        roots.insert(0, Path(nvcc).resolve().parents[1])
    if python_bin:
        prefix = python_bin.parent
        roots += [*sorted(prefix.glob(_TOOLKITS_IN_ENVIRONMENT), reverse=True), prefix]
    compilers = (shutil.which(name, path=f"{path}:{os.defpath}") for name in ("gcc", "cc", "clang"))
    unused = (caches / str(n) for n in itertools.count(1) if not os.path.lexists(caches / str(n)))
    values = {
        "python_bin": python_bin,
        "cuda_home": next((root for root in roots if os.access(root / "bin/nvcc", os.X_OK)), None),
        "ptxas": shutil.which("ptxas", path=os.pathsep.join(f"{root}/bin" for root in roots)),
        "c_compiler": next(filter(None, compilers), None),
        "fresh_cache": next(unused).absolute(),
    }
    found = {name: str(value) for name, value in values.items() if value}
    return replace(failure, fixes=tuple(fix.filled(found) for fix in failure.fixes))
