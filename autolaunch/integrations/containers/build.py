"""Creates or updates the folder of a self-contained build. inside.py describes its layout.

Running containers keep importing from the mounted folder. So a new release is added beside the old
one, a rename switches to it, and the old one is removed only when no container uses it.
"""

import contextlib
import fcntl
import os
import platform
import shutil
import subprocess
import sysconfig
import tempfile
from pathlib import Path

from autolaunch.core import folders
from autolaunch.core.causes import Exit
from autolaunch.core.failure import UsageError
from autolaunch.integrations.containers import inside, interpreter, packages
from autolaunch.integrations.containers.interpreter import BuildError

_MARKER_FILE = ".autolaunch-build"
_RELEASE = "release-"
_START = (
    "from autolaunch.integrations.containers import inside; "
    "inside.enter(); import autolaunch.__main__"
)
_LAUNCHER = """\
#!/bin/sh
case $(uname -m 2>/dev/null) in
{machine} | "") ;;
*)
    echo "autolaunch: this build is for {machine}: make another on $(uname -m)" >&2
    exit {code}
    ;;
esac
autolaunch_program=$0
[ ! -L "$0" ] || autolaunch_program=$(readlink -f "$0")
exec "${{autolaunch_program%/*}}/{release}/python" -c '{start}' "$@"
"""
# The mount is read-only and copying changes file times, so bytecode is compiled now, unchecked.
_COMPILE = ("-m", "compileall", "-qq", "--invalidation-mode", "unchecked-hash")
_IMPORT_ALL = """
import importlib, pkgutil, ssl, autolaunch
from huggingface_hub import HfApi
for module in pkgutil.walk_packages(autolaunch.__path__, "autolaunch."):
    if not module.name.endswith("__main__"):
        importlib.import_module(module.name)
"""


def pack(folder: Path) -> int:
    """Builds a release, and returns how many earlier ones were kept because they are in use."""
    try:
        _prepare_folder(folder)
        with open(folder / _MARKER_FILE, "a") as mark:
            fcntl.flock(mark, fcntl.LOCK_EX)
            os.fchmod(mark.fileno(), 0o644)  # or another user's `cp -R` fails on it
            release = Path(tempfile.mkdtemp(prefix=_RELEASE, dir=folder))
            try:
                _fill(release)
            except BaseException:
                shutil.rmtree(release, ignore_errors=True)
                raise
            (release / inside.PROGRAM).replace(folder / inside.PROGRAM)
            earlier = [path.parent for path in folder.glob(f"{_RELEASE}*/{inside.IN_USE}")]
            return sum(not _remove(old) for old in earlier if old != release)
    except shutil.Error as error:  # copytree lists every file that failed
        raise BuildError(f"cannot build in {folder}: {error.args[0][0][2]}") from None
    except OSError as error:
        raise BuildError(f"cannot build in {folder}: {error}") from None


def _prepare_folder(folder: Path) -> None:
    if not {":", ";"}.isdisjoint(str(folder)):
        raise UsageError(f"{folder} cannot be mounted: choose a path without : or ;")
    for source in (folders.PACKAGE, inside.release() or sysconfig.get_path("stdlib")):
        if folder.resolve().is_relative_to(Path(source).resolve()):
            raise UsageError(f"{folder} is inside {source}, which is copied into the build")
    if (folder / _MARKER_FILE).exists():
        return
    if os.path.lexists(folder) and not (folder.is_dir() and not any(folder.iterdir())):
        raise UsageError(f"{folder} is neither empty nor an earlier build: choose another folder")
    folder.mkdir(parents=True, exist_ok=True)
    if folder.stat().st_uid == os.geteuid():
        folder.chmod(folder.stat().st_mode | 0o755)


def _fill(release: Path) -> None:
    (release / inside.IN_USE).touch()
    if running := inside.release():
        shutil.copytree(running, release, dirs_exist_ok=True)
    else:
        modules = interpreter.copy(release)
        interpreter.copy_libraries(packages.copy(modules), release)
        # Compile errors are ignored here. The imports below find those that matter.
        subprocess.run([release / "python", *_COMPILE, modules], capture_output=True)
        tried = subprocess.run([release / "python", "-c", _IMPORT_ALL], capture_output=True)
        if tried.returncode:
            why = tried.stderr.decode(errors="replace").strip().rpartition("\n")[2]
            raise BuildError(f"the new build does not run: {why or f'status {tried.returncode}'}")
    launcher = _LAUNCHER.format(
        machine=platform.machine(), code=Exit.ENVIRONMENT.value, release=release.name, start=_START
    )
    (release / inside.PROGRAM).write_text(launcher)
    (release / inside.PROGRAM).chmod(0o755)
    for path in (release, *release.rglob("*")):  # a container may run as any user
        path.chmod(0o755 if path.stat().st_mode & 0o100 else 0o644)


def _remove(release: Path) -> bool:
    with contextlib.suppress(OSError), open(release / inside.IN_USE, "a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        shutil.rmtree(release)
    return not release.exists()
