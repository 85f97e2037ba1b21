"""Notices a compile cache that will be lost with its container, and says what that costs."""

import contextlib
import itertools
import os
import re
import shlex
from collections.abc import Mapping
from pathlib import Path

from autolaunch import profiles
from autolaunch.engines.workload import Workload
from autolaunch.models import caches

MOUNTS = Path("/proc/self/mountinfo")
_WORTH_SAYING_S = 10
_MOST_FILES = 5000
_CONTAINER_LAYERS = ("overlay", "fuse.fuse-overlayfs")


def advice(workload: Workload, stages_s: Mapping[str, float], began: float) -> str | None:
    """`began` is the attempt's wall-clock start. This reads the cache's folder, so it can block."""
    where = profiles.read("start")["engines"].get(workload.profile.name, {}).get("compile_cache")
    # SGLang logs no step for compiling, which it does during graph capture and warm-up.
    exact_s = stages_s.get("compile")
    cost_s = exact_s or stages_s.get("graphs", 0) + stages_s.get("warm_up", 0)
    if not where or cost_s < _WORTH_SAYING_S:
        return None
    env = workload.command.env
    usual = where["default"].format(cache_home=caches.cache_home(env), home="~")
    folder = Path(workload.command.cwd, caches.expand_user(env.get(where["variable"], usual), env))
    folder = folder.resolve()
    # A cache that came with the image is only read, and costs nothing.
    if not (lost := _when_lost(folder)) or not _was_written(folder, began):
        return None
    volume = shlex.quote(f"{workload.profile.name}-cache:{folder}")
    return (
        f"compiling took {'' if exact_s else 'up to '}{cost_s:.0f} s of this start, and its cache "
        f"is lost {lost}. Mount a lasting volume at {folder} (with Docker, -v {volume}), or point "
        f"{where['variable']} at one"
    )


def _when_lost(folder: Path) -> str | None:
    """Looks at the mount that holds the folder. Of mounts at one point, the last hides the rest."""
    depth, root, kind = -1, "", ""
    with contextlib.suppress(OSError):
        for line in MOUNTS.read_text(errors="surrogateescape").splitlines():
            fields, _, rest = line.partition(" - ")
            point = Path(re.sub(r"\\([0-7]{3})", lambda m: chr(int(m[1], 8)), fields.split()[4]))
            if folder.is_relative_to(point) and len(point.parts) >= depth:
                depth, root, kind = len(point.parts), fields.split()[3], rest.split()[0]
    if "kubernetes.io~empty-dir" in root:
        return "with this pod"
    if kind == "tmpfs":
        return "with the tmpfs that holds it"
    return "with this container" if kind in _CONTAINER_LAYERS else None


def _was_written(folder: Path, since: float) -> bool:
    paths = (os.path.join(parent, name) for parent, _, names in os.walk(folder) for name in names)
    for path in itertools.islice(paths, _MOST_FILES):
        with contextlib.suppress(OSError):
            if os.stat(path).st_mtime >= since:
                return True
    return False
