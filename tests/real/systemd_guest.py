"""Runs inside the virtual machine: installs generated units, and prints what it saw as JSON."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
import urllib.error
import urllib.request
from pathlib import Path

import sim

USER = "operator-1"
STATUS_PORT = 9100
HERE = Path(__file__).parent
GIVEN = json.loads((HERE / "given.json").read_text())
HOME = Path("/home", USER)
FOLDER = HOME / "50% of $HOME "


def output(*argv):
    return subprocess.run(argv, stdout=subprocess.PIPE, text=True).stdout.strip()


def show(name):
    return dict(line.partition("=")[::2] for line in output("systemctl", "show", name).split("\n"))


def wait_for(condition):
    deadline = time.monotonic() + 400
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(1)
    return result


def ask(port, path, key=None):
    headers = {"Authorization": f"Bearer {key}"} if key else {}
    try:
        request = urllib.request.Request(f"http://127.0.0.1:{port}{path}", headers=headers)
        return urllib.request.urlopen(request, timeout=60).status
    except urllib.error.HTTPError as error:
        return error.code


def install(name, words, env, overrides=""):
    text = subprocess.check_output(
        [sys.executable, "-m", "autolaunch", "unit", *words], env=env, user=USER, cwd=FOLDER
    )
    path = Path(f"/etc/systemd/system/{name}.service")
    path.write_bytes(text)
    Path(f"{path}.d").mkdir()
    simulation = f"Environment=SIM_GPU_STATE={env['SIM_GPU_STATE']}"
    Path(f"{path}.d/test.conf").write_text(f"[Service]\n{simulation}\n{overrides}")
    subprocess.run(["systemctl", "daemon-reload"], check=True)
    return path


def rig(**scenario):
    machine = sim.case_b(HOME, **scenario)
    subprocess.run(["chown", "-R", USER, HOME], check=True)
    return machine


def life_of_a_service():
    machine = rig(lifetime_s=3000, faults=[sim.slow("weights", 30, "none", launch=[1, 2, 3])])
    name = f"autolaunch-vllm-{machine.port}"
    env = {**machine.env, "VLLM_AWKWARD": GIVEN["variable"]}
    options = ["--no-preflight", "--status-port", str(STATUS_PORT), "--events", "events"]
    command = machine.command(*GIVEN["flags"], "--api-key", GIVEN["key"])
    # Shorter than the start and the restart, so that only our messages keep the service alive.
    path = install(name, [*options, *command], env, "TimeoutStartSec=60\nWatchdogSec=20\n")
    verify = subprocess.run(["systemd-analyze", "verify", path], capture_output=True, text=True)
    seen = {"unit": path.read_text(), "verify": [verify.returncode, verify.stdout + verify.stderr]}

    secrets = Path(f"/etc/autolaunch/{name}.env")
    secrets.parent.mkdir()
    secrets.touch(0o600)
    seen["start_without_key"] = subprocess.run(["systemctl", "start", name]).returncode
    seen["launches_without_key"] = len(machine.launches())
    subprocess.run(["systemctl", "stop", name], check=True)

    secrets.write_text(f"API_KEY='{GIVEN['key']}'\n")
    seen["start"] = subprocess.run(["systemctl", "start", name]).returncode
    seen["active"] = active = show(name)
    assert active["ActiveState"] == "active"
    seen["ready"] = ask(STATUS_PORT, "/ready")
    seen["models"] = [ask(machine.port, "/v1/models", key) for key in (None, GIVEN["key"])]
    seen["launches"] = machine.launches()
    seen["folder"] = os.readlink(f"/proc/{active['MainPID']}/cwd")
    seen["user"] = Path(f"/proc/{active['MainPID']}").owner()
    seen["state_owner"] = Path("/var/lib", name).owner()

    os.kill(machine.launches()[-1]["pids"]["core"], signal.SIGKILL)
    wait_for(lambda: (FOLDER / "events").read_text().count('"event": "ready"') == 2)
    seen["restarted"] = show(name)

    subprocess.run(["systemctl", "stop", name], check=True)
    seen["stopped"] = show(name)
    seen["sigterms"] = machine.launches()[-1]["sigterms"]
    seen["left"] = [output("ls", "/dev/shm"), machine.survivors(), machine.gpu_used_gib()]
    seen["cgroup_left"] = Path("/sys/fs/cgroup" + active["ControlGroup"]).exists()
    seen["journal"] = output("journalctl", "-u", name, "-o", "cat")
    return seen


def endings():
    machine, seen = rig(), {}
    install("too-long", ["--min-context", "1000000", *machine.command()], machine.env)
    subprocess.run(["systemctl", "start", "too-long"])
    seen["cannot_fit"] = show("too-long")

    install("late", ["/mnt/late/vllm", *machine.command()[1:]], machine.env)
    subprocess.run(["systemctl", "start", "--no-block", "late"], check=True)
    wait_for(lambda: show("late")["SubState"] == "auto-restart")
    seen["late"] = show("late")

    words = ["--no-preflight", *machine.command("--max-model-len", "4096")]
    install("frozen", words, machine.env, "WatchdogSec=12\nRestartSec=600\n")
    subprocess.run(["systemctl", "stop", "late"], check=True)
    subprocess.run(["systemctl", "start", "frozen"], check=True)
    os.kill(int(show("frozen")["MainPID"]), signal.SIGSTOP)
    wait_for(lambda: show("frozen")["SubState"] == "auto-restart")
    seen["frozen"], seen["frozen_left"] = show("frozen"), machine.survivors()
    return seen


def two_users_on_one_card():
    """Their units are sandboxed, and have nothing in common but the host's /dev/shm."""
    subprocess.run(["useradd", "operator-2"], check=True)
    folder, slow = Path("/srv/sim"), [sim.slow("weights", 20, "none")]
    first = sim.Rig(folder, gpus=["L40S"], faults=slow, lifetime_s=3000)
    second = sim.Rig(folder, beside=first, model="tiny", faults=slow, lifetime_s=3000)
    subprocess.run(["chmod", "-R", "a+rwX", folder, HOME, "/opt/nvml"], check=True)
    sandbox = "PrivateTmp=yes\nPrivateDevices=yes\nProtectSystem=strict\n"
    sandbox += f"ReadWritePaths={folder}\nUMask=0\n"
    for name, machine, memory, user in [
        ("a", first, "27G", USER),
        ("b", second, "9G", "operator-2"),
    ]:
        del machine.env["AUTOLAUNCH_LOCK_DIR"]
        words = ["--memory", memory, *machine.command()]
        install(name, words, machine.env, f"{sandbox}User={user}\n")
    started = subprocess.run(["systemctl", "start", "a", "b"]).returncode
    return {
        "start": started,
        "users": [Path(f"/proc/{show(name)['MainPID']}").owner() for name in "ab"],
        "launches": [first.launches(), second.launches()],
        "journal": output("journalctl", "-t", "autolaunch", "-o", "cat"),
    }


def main():
    subprocess.run(["useradd", "--create-home", USER], check=True)
    FOLDER.mkdir()
    # There is no compiler here.
    sim.rig.library_folder = lambda: shutil.copytree(HERE / "nvml", "/opt/nvml", dirs_exist_ok=True)
    os.chmod(sim.rig.library_folder(), 0o755)
    try:
        seen = [globals()[part]() for part in sys.argv[1:]]
        print(json.dumps({key: value for part in seen for key, value in part.items()}))
    finally:
        journal = output("journalctl", "-o", "short-monotonic", "-t", "autolaunch", "-t", "systemd")
        print(journal, file=sys.stderr)


if __name__ == "__main__":
    main()
