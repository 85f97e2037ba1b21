"""Reads what an installed torch was built for from its files, without importing it."""

import re
from pathlib import Path
from typing import NamedTuple

Pair = tuple[int, int]

# The second is where pip installs for the system's interpreter on Debian and Ubuntu.
_PACKAGE_FOLDERS = ("lib/python3*/site-packages", "local/lib/python3*/dist-packages")


class Torch(NamedTuple):
    version: str
    cuda: Pair | None
    hip: Pair | None
    xpu: bool = False


def usual_folder(python: str, package: str = "torch") -> Path | None:
    """Returns the package's folder under the interpreter's prefix, if there is exactly one."""
    prefix = Path(python).parent.parent
    found = {one.resolve() for at in _PACKAGE_FOLDERS for one in prefix.glob(f"{at}/{package}")}
    return found.pop() if len(found) == 1 else None


def read(folder: Path | None) -> Torch | None:
    if folder is None:
        return None
    try:
        source = (folder / "version.py").read_text(errors="replace")
    except OSError:
        return None
    values = dict(re.findall(r"""(?m)^(\w+)(?::[^=\n]+)? ?= ?['"]([^'"\n]+)['"]""", source))
    cuda, hip = pair(values.get("cuda")), pair(values.get("hip"))
    return Torch(values.get("__version__", ""), cuda, hip, "xpu" in values)


def pair(text: str | None) -> Pair | None:
    """Returns the major and the minor number at the start of a version."""
    match = re.match(r"(\d{1,9})\.(\d{1,9})", text or "")
    return (int(match[1]), int(match[2])) if match else None
