"""How a build starts. Its layout:

autolaunch                 a script that names the current release
release-*/python           a script that runs bin/python3 on the C library in lib/
release-*/lib/python3.*/   the standard library, our libraries and this package
"""

import contextlib
import fcntl
import os
import sys

from autolaunch.core import folders

PROGRAM = "autolaunch"
IN_USE = "in-use"
"""A file in each release. Whoever runs from the release holds a shared lock on it."""
HELD_PRELOAD = "AUTOLAUNCH_HELD_LD_PRELOAD"


def release() -> str | None:
    """The release that this process runs from, if it runs from a build."""
    folder = os.path.abspath(sys.prefix)
    return folder if os.path.exists(os.path.join(folder, IN_USE)) else None


def enter() -> None:
    """Before the command line starts, in a build."""
    folder = os.path.abspath(sys.prefix)
    with contextlib.suppress(OSError):  # a file system without locks: `pack` then removes nothing
        fcntl.flock(os.open(os.path.join(folder, IN_USE), os.O_RDONLY), fcntl.LOCK_SH)
    sys.executable = os.path.join(folder, "python")
    sys.argv[0] = os.path.join(os.path.dirname(folder), PROGRAM)
    if HELD_PRELOAD in os.environ:
        os.environ["LD_PRELOAD"] = os.environ.pop(HELD_PRELOAD)


def usual_folder() -> str:
    return str(folders.users("DATA") / "container")
