"""A read-only FUSE copy of a folder, which reads at a limited speed. A fresh mount is cold.

python -m benchmarks.slow_disk FOLDER MOUNT BYTES_PER_S
"""

import contextlib
import os
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

from harness import eventually

_STAT_FIELDS = ("st_mode", "st_size", "st_nlink", "st_mtime", "st_uid", "st_gid")


@contextlib.contextmanager
def mounted(folder, bytes_per_s):
    """Yields the mount point, and the process that serves it."""
    with tempfile.TemporaryDirectory() as mount:
        argv = [sys.executable, "-m", __name__, folder, mount, str(bytes_per_s)]
        disk = subprocess.Popen(argv)
        try:
            eventually(lambda: os.path.ismount(mount) or disk.poll() is not None)
            if disk.poll() is not None:
                sys.exit("the slow disk could not be mounted: it needs /dev/fuse and fuse3")
            yield Path(mount), disk
        finally:
            disk.kill()
            disk.wait()
            subprocess.run(["fusermount3", "-uzq", mount])


def serve(folder, mount, bytes_per_s):
    import mfusepy

    one_at_a_time = threading.Lock()

    class Disk(mfusepy.Operations):
        use_ns = True
        free_at = 0.0

        def getattr(self, path, fh=None):
            found = os.stat(folder + path)
            return {name: int(getattr(found, name)) for name in _STAT_FIELDS}

        def readdir(self, path, fh):
            return [".", "..", *os.listdir(folder + path)]

        def read(self, path, size, offset, fh):
            with open(folder + path, "rb") as file:
                data = os.pread(file.fileno(), size, offset)
            with one_at_a_time:
                self.free_at = done = max(self.free_at, time.monotonic()) + len(data) / bytes_per_s
            time.sleep(max(0, done - time.monotonic()))
            return data

    # Like a disk or NFS, it keeps a file's cached pages when the file is opened again.
    mfusepy.FUSE(Disk(), mount, foreground=True, ro=True, kernel_cache=True)


if __name__ == "__main__":
    serve(sys.argv[1], sys.argv[2], float(sys.argv[3]))
