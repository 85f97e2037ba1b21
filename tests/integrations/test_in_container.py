"""As PID 1 of real pid and mount namespaces, whose root is forgotten as a container's is."""

import json
import re
import shlex
import shutil
import signal
import subprocess
from pathlib import Path

import psutil
import pytest

import sim
from harness import AUTOLAUNCH, alive, cli, eventually

NAMESPACES = ["unshare", "--pid", "--fork", "--mount-proc", "--kill-child"]


@pytest.fixture
def container(tmp_path, start):
    """Starts autolaunch with a fresh home, and `tmp_path/volume` mounted somewhere in it."""
    if not shutil.which("unshare") or subprocess.run([*NAMESPACES, "true"]).returncode:
        pytest.skip("cannot create a pid namespace here")
    home, volume = tmp_path / "home", tmp_path / "volume"
    home.mkdir(), volume.mkdir()

    def begin(machine, words, mount=".cache/huggingface", mode="rw"):
        inner, outer, place = (shlex.quote(str(path)) for path in (home, volume, home / mount))
        script = (
            f"mount -t tmpfs none {inner} && mkdir -p {place} && "
            f'mount --bind -o {mode} {outer} {place} && exec "$@"'
        )
        env = {k: v for k, v in machine.env.items() if not k.startswith(("XDG_", "HF_HOME"))}
        env |= {"HOME": str(home), "container": "test"}
        return start(words, env, program=[*NAMESPACES, "sh", "-c", script, "sh", *AUTOLAUNCH])

    return begin


def test_as_pid_1_it_repairs_and_stops_without_a_zombie(container, rig):
    machine = rig(sim.case_a, foreign_pids=True, release_s=1, ignore_sigterm="workers")
    run = container(machine, machine.command())
    assert (run.ready()["attempt"], run.causes) == (2, ["oom_graph"])
    init, *tree = run.descendants()
    assert re.search(r"NSpid:.*\t1\n", Path(f"/proc/{init.pid}/status").read_text())
    assert psutil.STATUS_ZOMBIE not in {process.status() for process in tree}
    init.terminate()
    assert run.wait() == 0 and not any(map(alive, tree)) and machine.shm_files() == []


@pytest.mark.parametrize(
    ("mount", "folder"),
    [
        (".cache/huggingface", ".autolaunch"),
        (".cache/huggingface/hub", ".autolaunch"),
        (".local/state", "autolaunch"),
    ],
)
def test_next_container_does_not_repeat_the_failed_attempt(container, rig, tmp_path, mount, folder):
    machine = rig(sim.case_a, release_s=60)  # so that it is killed before any second launch
    first = container(machine, machine.command(), mount)
    first.wait_for("failure")
    first.descendants()[0].send_signal(signal.SIGKILL)
    first.wait()
    assert len(first.events("launch")) == 1
    assert len(list((tmp_path / "volume" / folder).glob("settings/*.json"))) == 1
    for entry in (machine.state / "ledger").iterdir():
        entry.unlink()
    second = container(machine, machine.command(), mount)
    assert (second.ready()["attempt"], second.causes) == (1, [])


def test_status_finds_the_folder_and_skips_a_read_only_cache(container, rig, tmp_path):
    def folder(mode):
        run = container(rig(), ["status", "--json"], mode=mode)
        assert run.wait() == 0
        return json.loads(run.out)["state_dir"].removeprefix(f"{tmp_path}/home/")

    assert folder("rw") == ".cache/huggingface/.autolaunch"
    assert folder("ro") == ".local/state/autolaunch"


def test_containers_that_share_a_folder_leave_each_others_notes(container, rig, once, tmp_path):
    inside, store = rig(), tmp_path / "volume/.autolaunch"
    run = container(inside, inside.command())
    run.ready()
    (note,) = eventually(lambda: list(store.glob("running/*.json")))
    assert once(rig(), options=["--state-dir", store]).code == 0
    assert list(store.glob("running/*.json")) == [note]
    assert json.loads(cli("status", "--json", "--state-dir", store).stdout)["running"] == []


def test_pid_from_nvml_is_not_taken_for_a_process_of_the_container(container, rig):
    machine = rig()
    (machine.state / "ledger/0.1").write_text(f"0 {3 << 30}\n")  # the host's pid 1
    run = container(machine, ["doctor"])
    run.wait()
    assert b"pid 1 (not visible from here) holds 3.0 GiB" in run.out
