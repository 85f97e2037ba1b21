"""Read-ahead under a cgroup's memory limit that is below the size of the weights.

It runs in the virtual machine of the tests, with a real cgroup and a disk of limited speed. On a
CPU the real engines need their weights in memory, so a stand-in streams them, as an engine does
to a GPU. It needs 7 GiB of RAM, 13 GB of disk and about 10 minutes.
"""

import compileall
import json
import shutil
import subprocess
import sys
import tempfile
from importlib.machinery import PathFinder
from pathlib import Path

from harness import ROOT
from real import vm

GIB = 1 << 30
SHARDS, DISK_BYTES_PER_S = 6, 100e6
LIBRARIES = ("psutil", "pynvml", "sh", "tenacity", "yaml")
NOISE = 1.02


def write_disk(folder, path):
    folder.mkdir()
    (folder / "config.json").write_text("{}")
    for number in range(SHARDS):
        with open(folder / f"model-{number}.safetensors", "wb") as file:
            file.writelines([b"\1" * (GIB // 64)] * 64)
    subprocess.run(["mke2fs", "-q", "-t", "ext4", "-d", folder, path, f"{SHARDS + 1}G"], check=True)
    shutil.rmtree(folder)


def write_programs(folder):
    sources = [ROOT / "autolaunch", ROOT / "profiles"]
    for spec in map(PathFinder.find_spec, LIBRARIES):
        sources.append(Path(spec.origin).parent if spec.submodule_search_locations else spec.origin)
    folder.mkdir()
    for source in map(Path, sources):
        (shutil.copytree if source.is_dir() else shutil.copy)(source, folder / source.name)
    compileall.compile_dir(folder, quiet=1)
    for source, name in (("guest.py", "run"), ("engine.py", "vllm")):
        Path(shutil.copy(Path(__file__).with_name(source), folder / name)).chmod(0o755)


def main():
    with tempfile.TemporaryDirectory() as scratch:
        folder, disk = Path(scratch, "check"), Path(scratch, "disk")
        write_programs(folder)
        write_disk(Path(scratch, "model"), disk)
        drive = f"file={disk},format=raw,if=virtio,throttling.bps-read={DISK_BYTES_PER_S:.0f}"
        output = vm.run(folder, timeout_s=2400, qemu=["-m", "6656", "-drive", drive])
    rows, missed = [json.loads(line) for line in output.splitlines()], False
    print(f"{SHARDS} GiB of weights at {DISK_BYTES_PER_S / 1e6:.0f} MB/s; the engine holds 3 GiB")
    for without, ours in zip(rows[::2], rows[1::2], strict=True):
        for name, row in (("--no-read-ahead", without), ("default", ours)):
            print(
                f"limit {row['limit_gib']} GiB, {name:<16}{row['start_s']:>6.1f} s; "
                f"{row['read_ahead_bytes'] / GIB:.2f} GiB read ahead, "
                f"{row['disk_bytes'] / GIB:.2f} GiB from the disk in all, {row['killed']} killed"
            )
        missed |= bool(ours["killed"]) or ours["start_s"] > NOISE * without["start_s"]
    return missed or not rows


if __name__ == "__main__":
    sys.exit(main())
