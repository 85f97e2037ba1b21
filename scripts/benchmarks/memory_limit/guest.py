#!/usr/bin/env python3
"""Runs inside the virtual machine, and prints a line of JSON for each start."""

import json
import os
import subprocess
import sys
from pathlib import Path

HERE, CGROUPS = Path(__file__).parent, Path("/sys/fs/cgroup")
LIMITS_GIB = (3.5, 5.5)


def disk_read_bytes():
    return int(Path("/sys/block/vdc/stat").read_text().split()[2]) * 512


def start(number, limit_gib, options):
    group, events = CGROUPS / f"start-{number}", Path(f"/events-{number}")
    group.mkdir()
    (group / "memory.max").write_text(str(int(limit_gib * 2**30)))
    Path("/proc/sys/vm/drop_caches").write_text("3")
    before_bytes = disk_read_bytes()
    command = [HERE / "vllm", "serve", "/model", "--host", "127.0.0.1"]
    subprocess.run(
        [sys.executable, "-m", "autolaunch", "--once", "--no-preflight", *options, *command],
        env={**os.environ, "PYTHONPATH": str(HERE), "AUTOLAUNCH_EVENTS": str(events)},
        preexec_fn=lambda: (group / "cgroup.procs").write_text("0"),
        stdout=sys.stderr,
        check=True,
    )
    (ready,) = (e for e in map(json.loads, events.read_text().splitlines()) if "stages_s" in e)
    counts = dict(map(str.split, (group / "memory.events").read_text().splitlines()))
    return {
        "limit_gib": limit_gib,
        "start_s": sum(ready["stages_s"].values()),
        "read_ahead_bytes": ready["read_ahead_bytes"],
        "disk_bytes": disk_read_bytes() - before_bytes,
        "killed": int(counts["oom_kill"]),
    }


if __name__ == "__main__":
    os.mkdir("/model")
    subprocess.run(["mount", "-o", "ro", "/dev/vdc", "/model"], check=True)
    (CGROUPS / "cgroup.subtree_control").write_text("+memory")
    starts = [(limit, options) for limit in LIMITS_GIB for options in (["--no-read-ahead"], [])]
    for number, (limit_gib, options) in enumerate(starts):
        print(json.dumps(start(number, limit_gib, options)), flush=True)
