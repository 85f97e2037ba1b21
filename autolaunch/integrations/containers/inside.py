"""Sets up a process that runs from a self-contained build. A build has this layout:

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
"""Every process that runs from a release holds a shared lock on this file in it."""
HELD_PRELOAD = "AUTOLAUNCH_HELD_LD_PRELOAD"


def release() -> str | None:
    """Returns the release folder that this process runs from, or None outside a build."""
    folder = os.path.abspath(sys.prefix)
    return folder if os.path.exists(os.path.join(folder, IN_USE)) else None


def enter() -> None:
    """Locks the release, and restores LD_PRELOAD. A build calls this before anything else."""
    folder = os.path.abspath(sys.prefix)
    with contextlib.suppress(OSError):  # without file locks, `pack` removes no release
        fcntl.flock(os.open(os.path.join(folder, IN_USE), os.O_RDONLY), fcntl.LOCK_SH)
    sys.executable = os.path.join(folder, "python")
    sys.argv[0] = os.path.join(os.path.dirname(folder), PROGRAM)
    if HELD_PRELOAD in os.environ:
        os.environ["LD_PRELOAD"] = os.environ.pop(HELD_PRELOAD)


def usual_folder() -> str:
    return str(folders.users("DATA") / "container")
