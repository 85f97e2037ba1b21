"""Runs inside the virtual machine: makes images, pastes the printed line, and reports as JSON."""

import json
import re
import shutil
import subprocess
import sys
import sysconfig
import time
import urllib.request
from pathlib import Path

import sim

HERE = Path(__file__).parent
# There is no D-Bus here, by which podman would ask systemd for a cgroup.
PODMAN = ["podman", "--cgroup-manager", "cgroupfs", "--network-backend", "netavark"]
BUILD = HERE / "build"
KEY = "k3y with $pace"


def output(*argv, **keywords):
    print(f"{time.monotonic():.0f}", *argv, file=sys.stderr)
    return subprocess.check_output(argv, text=True, **keywords).strip()


def make_image(name, paths, *changes):
    """Busybox, and these files of the machine's."""
    base = Path("/srv", name)
    (base / "bin").mkdir(parents=True)
    (base / "tmp").mkdir()
    shutil.copy("/bin/busybox", base / "bin")
    for tool in ("sh", "cp", "sleep"):
        (base / "bin" / tool).symlink_to("busybox")
    own = [word for path in paths for word in ("-C", "/", str(path).lstrip("/"))]
    output("tar", "-chf", f"{base}.tar", "-C", base, ".", *own)
    output(*PODMAN, "import", *(f"--change={change}" for change in changes), f"{base}.tar", name)


def in_a_bare_image():
    """It has neither Python nor a C library, and its user has no name."""
    make_image("bare", [])
    # The build's launcher alone: an emulated processor takes minutes to make a layer of it all.
    Path("/srv/context").mkdir()
    shutil.copy(BUILD / "autolaunch", "/srv/context")
    made = ["-q", "-t", "ours", "--build-arg", "BASE=localhost/bare", "-f", HERE / "Containerfile"]
    output(*PODMAN, "build", *made, "/srv/context")
    (release,) = BUILD.glob("release-*")
    run = ["run", "--rm", "--network=none", "--read-only", "--user=4321"]
    run += ["-v", f"{release}:/opt/autolaunch/{release.name}:ro"]
    return output(*PODMAN, *run, "ours", "/opt/autolaunch/autolaunch", "--version")


def engine_image(machine):
    python, modules = Path(sys.executable).resolve(), Path(sysconfig.get_path("stdlib"))
    listing = output(
        "ldd", python, *modules.glob("lib-dynload/*.so"), HERE / "nvml/libnvidia-ml.so.1"
    )
    libraries = set(re.findall(r"(/\S+) \(", listing))
    # tar follows links, so the environment's Python is a copy, which finds its home by pyvenv.cfg.
    make_image(
        "engine",
        [python, modules, *libraries, machine.venv, HERE / "nvml"],
        f'ENTRYPOINT ["{machine.venv}/bin/vllm", "serve"]',
        f"ENV LD_LIBRARY_PATH={HERE}/nvml",
    )


def completion(machine):
    body = {"model": str(machine.model), "prompt": "Hello", "max_tokens": 8}
    request = urllib.request.Request(
        f"http://127.0.0.1:{machine.port}/v1/completions",
        json.dumps(body).encode(),
        {"Authorization": f"Bearer {KEY}", "Content-Type": "application/json"},
    )
    return json.load(urllib.request.urlopen(request, timeout=120))


def container():
    return json.loads(output(*PODMAN, "container", "inspect", "one"))[0]


def life_of_a_container():
    machine = sim.case_b("/srv", lifetime_s=3000)
    engine_image(machine)
    events = machine.state / "events"
    typed = [
        *(BUILD / "autolaunch", "--no-preflight", "--events", events, *PODMAN, "run", "-d"),
        *("--name", "one", "--network", "host", "-e", f"SIM_GPU_STATE={machine.state}"),
        *("-v", f"{machine.state}:{machine.state}", "-v", f"{machine.model}:{machine.model}:ro"),
        *("engine", *machine.command("--api-key", KEY)[2:]),
    ]
    asked = subprocess.run(typed, capture_output=True, text=True)
    seen = {"asked": [asked.returncode, asked.stdout, asked.stderr]}
    print(asked.stderr, file=sys.stderr)
    output("bash", "-c", asked.stdout, env={"PATH": "/usr/bin:/usr/sbin", "API_KEY": KEY})

    deadline = time.monotonic() + 900
    while not re.search('"(ready|gave_up)"', events.read_text() if events.exists() else ""):
        assert time.monotonic() < deadline and container()["State"]["Running"]
        time.sleep(5)
    seen["completion"] = completion(machine)
    seen["first_process"] = Path(f"/proc/{container()['State']['Pid']}/cmdline").read_text()
    output(*PODMAN, "stop", "one")
    seen["stopped"] = container()
    seen["launches"] = machine.launches()
    seen["events"] = [json.loads(line) for line in events.read_text().splitlines()]
    return seen


def main():
    sim.rig.library_folder = lambda: HERE / "nvml"  # there is no compiler here
    try:
        seen = {"version": in_a_bare_image(), "help": output(*PODMAN, "run", "--help")}
        print(json.dumps(seen | life_of_a_container()))
    finally:
        subprocess.run([*PODMAN, "logs", "one"], stdout=sys.stderr)


if __name__ == "__main__":
    main()
