"""A Debian virtual machine with systemd and podman or Docker, no network, and a disk that forgets.

    output = vm.run(folder, timeout_s=600)

The folder appears in the machine as /check, where root runs its executable `run`. What that
prints comes back. Building the image needs root; it is done once, and kept in the user's cache.
"""

import fcntl
import hashlib
import os
import platform
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

MOUNT = Path("/check")
_TOOLS = ("apt-get", "debootstrap", "mke2fs", "qemu-system-x86_64")
_BASE = "systemd,systemd-sysv,udev,python3,linux-image-cloud-amd64,"
# debootstrap does not choose among alternatives, such as those for podman's network.
WITH_PODMAN = _BASE + "podman,crun,netavark,iptables,busybox-static"
WITH_DOCKER = _BASE + "docker.io,containerd,runc,apparmor,iproute2,iptables,busybox-static"
_CHECK_SERVICE = f"""\
[Unit]
SuccessAction=poweroff-force
FailureAction=poweroff-force

[Service]
Type=oneshot
ExecStart=mkdir {MOUNT}
ExecStart=mount /dev/vdb {MOUNT}
ExecStart=sh -c '{MOUNT}/run > /dev/ttyS1'
StandardError=file:/dev/console
"""


def run(folder, timeout_s=900, packages=WITH_PODMAN, qemu=()):
    """The output of `folder/run`. Its stderr and the console are printed, for a failed test."""
    image = _image(packages)
    with tempfile.TemporaryDirectory() as scratch:
        disk, console, output = (Path(scratch, name) for name in ("disk", "console", "output"))
        _make_disk(folder, disk)
        boot = "root=/dev/vda rw console=ttyS0 quiet panic=-1 systemd.unit=check.service"
        machine = [
            *("qemu-system-x86_64", "-accel", "tcg", "-m", "2048", "-no-reboot"),
            *("-nic", "none", "-display", "none", "-monitor", "none"),
            *("-serial", f"file:{console}", "-serial", f"file:{output}"),
            *("-kernel", image / "vmlinuz", "-initrd", image / "initrd.img", "-append", boot),
            *("-drive", f"file={image / 'root.img'},format=raw,if=virtio,snapshot=on"),
            *("-drive", f"file={disk},format=raw,if=virtio"),
            *qemu,
        ]
        try:
            subprocess.run(machine, stdin=subprocess.DEVNULL, check=True, timeout=timeout_s)
        finally:
            print(console.read_text(errors="replace") if console.exists() else "")
        return output.read_text(errors="replace")


def _image(packages):
    if missing := [tool for tool in _TOOLS if not shutil.which(tool)]:
        _cannot(f"the virtual machine needs {', '.join(missing)}")
    if os.geteuid() or platform.machine() != "x86_64":
        _cannot("the virtual machine is built by root, on x86-64")
    release, mirror = _debian()
    recipe = hashlib.sha256((packages + _CHECK_SERVICE).encode()).hexdigest()[:12]
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "autolaunch")
    cache.mkdir(parents=True, exist_ok=True)
    image = cache / f"vm-{release}-{recipe}"
    with open(cache / "vm.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not image.exists():
            _build(image, release, mirror, packages)
    return image


def _debian():
    """The host's own release, so that what is compiled here also runs there."""
    release = platform.freedesktop_os_release().get("VERSION_CODENAME")
    query = ["--format", "$(REPO_URI)", "Origin: Debian", f"Codename: {release}"]
    mirrors = subprocess.check_output(["apt-get", "indextargets", *query], text=True).split()
    if not mirrors:
        _cannot("apt knows no Debian mirror: use a Debian host, and run `apt-get update`")
    return release, mirrors[0]


def _build(image, release, mirror, packages):
    with tempfile.TemporaryDirectory(dir=image.parent) as scratch:
        root, draft = Path(scratch, "root"), Path(scratch, "image")
        subprocess.run(
            ["debootstrap", "--variant=minbase", f"--include={packages}", release, root, mirror],
            check=True,
        )
        (root / "etc/systemd/system/check.service").write_text(_CHECK_SERVICE)
        shutil.rmtree(root / "var/cache/apt/archives")
        draft.mkdir()
        for name in ("vmlinuz", "initrd.img"):
            shutil.copy(root / name, draft)
        _make_disk(root, draft / "root.img")
        draft.rename(image)


def _make_disk(folder, path):
    subprocess.run(["mke2fs", "-q", "-t", "ext4", "-d", folder, path, "4G"], check=True)


def _cannot(reason):
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)
