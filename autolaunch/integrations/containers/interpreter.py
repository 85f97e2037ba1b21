"""Copies the running Python, with all that it loads, so that it runs in any image.

An image may have no Python, or an older C library than ours, so the C library and its loader come
too. The loader takes their folder as an argument, which the engine does not inherit.
"""

import os
import platform
import re
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Iterable
from pathlib import Path

from autolaunch.core.causes import Exit
from autolaunch.core.failure import InputError
from autolaunch.integrations.containers.inside import HELD_PRELOAD

_UNUSED = shutil.ignore_patterns(
    *("__pycache__", "site-packages", "dist-packages", "sitecustomize.py", "config-3*"),
    *("test", "_test*", "idlelib", "turtle*", "tkinter", "_tkinter*", "ensurepip", "lib2to3"),
    *("distutils", "pydoc_data", "venv", "readline.*", "_curses*", "_dbm*", "_gdbm*", "nis.*"),
)
# NVML, name look-ups and thread exits load these later. They must match the C library.
_BESIDE_LIBC = (
    *("libpthread.so.0", "libdl.so.2", "librt.so.1", "libm.so.6", "libutil.so.1", "libgcc_s.so.1"),
    *("libresolv.so.2", "libnss_files.so.2", "libnss_dns.so.2", "libnss_compat.so.2"),
)
_LDD_LINE = re.compile(r"^\t(?:(\S{1,4096}) => )?(/.{1,4096}) \(0x\w{1,16}\)$", re.MULTILINE)
_SCRIPT = f"""\
#!/bin/sh
# What the image preloads is for the engine, and may not load on this C library.
if [ "${{LD_PRELOAD+set}}" ]; then
    export {HELD_PRELOAD}="$LD_PRELOAD"
    unset LD_PRELOAD
fi
exec "${{0%/*}}/lib/ld.so" --library-path "${{0%/*}}/lib${{LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}}" \\
    "${{0%/*}}/bin/python3" -I -S -B -X utf8 "$@"
"""


class BuildError(InputError):
    """This machine's Python cannot be copied into a build."""

    exit_code = Exit.ENVIRONMENT


def copy(release: Path) -> Path:
    """Creates `release/python`, and returns the only folder that it imports from."""
    if platform.libc_ver()[0] != "glibc" or not shutil.which("ldd"):
        raise BuildError("`autolaunch pack` needs glibc and ldd: run it on a system that has both")
    source = Path(sysconfig.get_path("stdlib"))
    modules = release / sys.platlibdir / source.name
    shutil.copytree(source, modules, ignore=_UNUSED, ignore_dangling_symlinks=True)
    (modules / "lib-dynload").mkdir(exist_ok=True)  # Python looks for it to find its prefix
    (release / "bin").mkdir()
    (release / "lib").mkdir(exist_ok=True)
    shutil.copy(sys.executable, release / "bin/python3")
    (release / "python").write_text(_SCRIPT)
    (release / "python").chmod(0o755)
    copy_libraries([source / path.relative_to(modules) for path in modules.rglob("*.so")], release)
    return modules


def copy_libraries(extensions: Iterable[Path], release: Path) -> None:
    """Copies the shared libraries that the interpreter and these extension modules need."""
    env = {name: value for name, value in os.environ.items() if name != "LD_PRELOAD"}
    files = [Path(sys.executable).resolve(), *extensions]
    listing = subprocess.run(["ldd", *files], env=env, capture_output=True).stdout
    found: dict[str, Path] = {}
    for name, path in _LDD_LINE.findall(os.fsdecode(listing)):
        # The loader is the only library that ldd lists by its path.
        found.setdefault(name if name and "/" not in name else "ld.so", Path(path))
    if not {"libc.so.6", "ld.so"} <= found.keys():
        raise BuildError(f"ldd lists no C library for {sys.executable}: use another Python")
    for name in _BESIDE_LIBC:
        found.setdefault(name, found["libc.so.6"].with_name(name))
    for name, path in found.items():
        if path.exists() and not (release / "lib" / name).exists():
            shutil.copy(path, release / "lib" / name)
