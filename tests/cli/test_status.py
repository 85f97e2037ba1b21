"""The morning report, the saved output and the hook."""

import json
import os
import signal
import socket
import stat
import urllib.request
from pathlib import Path

import psutil
import pytest

import sim
from autolaunch.state import saved_output, story
from harness import alive, cli, complete, eventually
from sim.rig import free_port

KEY = "a-key-that-must-not-be-stored"
OOM = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB."
NCCL = (
    "torch.distributed.DistBackendError: NCCL error in: ProcessGroupNCCL.cpp, remote process exited"
)


def hook(folder, body):
    path = folder / "my hook; true"
    path.write_text(f"#!/bin/sh\ncd {folder}\n{body}\n")
    path.chmod(0o755)
    return path


def status(*words):
    return json.loads(cli("status", "--json", *words).stdout)


@pytest.mark.timeout(300)
def test_night_with_five_different_failures_under_a_unit(rig, start, tmp_path):
    faults = [
        sim.crash("request", OOM, launch=1, after_requests=8),
        sim.say("weights", f"using --api-key {KEY}", then="continue"),
        sim.crash("init", NCCL, launch=3),
        sim.crash("request", "ZeroDivisionError: division by zero", launch=4, after_requests=8),
    ]
    machine, port = rig(gpus=["H100"], faults=faults), free_port()
    unit = Path(os.environ["XDG_STATE_HOME"], "autolaunch-vllm-8000")
    options = ["--stall-timeout", "15", "--hang-timeout", "3", "--status-port", port]
    options += ["--on-event", hook(tmp_path, "cat >> heard")]
    command = machine.command("--gpu-memory-utilization", "0.95", "--hf-token", KEY)
    env = machine.env | {"STATE_DIRECTORY": str(unit)}
    run = first = start([*options, *command], env)

    def send_requests_until_it_fails():
        with pytest.raises(OSError):
            for _ in range(20):
                complete(ready["url"], model=str(machine.model))

    ready = run.ready()
    send_requests_until_it_fails()
    run.wait_for("ready", 2)
    os.kill(machine.launches()[-1]["pids"]["core"], signal.SIGSTOP)
    assert run.wait() == 69
    run = start([*options, *command], env)  # as systemd does
    run.ready()
    send_requests_until_it_fails()
    run.wait_for("ready", 2)
    os.kill(run.events("ready")[-1]["pid"], signal.SIGKILL)
    run.wait_for("ready", 3)

    report = eventually(lambda: (one := status())["running"][0]["state"] == "serving" and one)
    (server,) = report["running"]
    causes = ["oom_serving", "hang", "nccl", "unknown", "host_oom"]
    assert server["causes"] == [one["cause"] for one in server["failures"]] == causes
    assert (server["restarts"], server["state_dir"]) == (4, str(unit))
    assert server["downtime_s"] >= 1 + 2 + 1 + 2  # the waits before the four restarts
    cut = next(one for one in server["reduced"] if one["flag"] == "--gpu-memory-utilization")
    assert cut["from"] == 0.95 > cut["to"] and cut["since"] == first.events("ready")[1]["time"]
    logs = [Path(one["log"]) for one in server["failures"]]
    outputs = [log.read_text() for log in logs]
    assert [OOM in one for one in outputs] == [True, False, False, False, False]
    assert NCCL in outputs[2] and "--api-key ***" in outputs[0] and KEY not in "".join(outputs)
    assert stat.S_IMODE(logs[0].stat().st_mode) == 0o600
    print(text := cli("status").stdout)
    assert (
        "4 restarts, down for" in text and f"--gpu-memory-utilization 0.95 -> {cut['to']}" in text
    )
    assert status("--state-dir", tmp_path / "other")["running"] == []
    metrics = urllib.request.urlopen(f"http://127.0.0.1:{port}/metrics").read().decode()
    assert "autolaunch_reduced 1.0" in metrics

    assert run.stop() == 0
    heard = [json.loads(line) for line in (tmp_path / "heard").read_text().splitlines()]
    told = ("ready", "failure", "hanging", "gave_up")
    assert heard == [one for one in (*first.events(), *run.events()) if one["event"] in told]
    assert (status()["running"], status()["down"]) == ([], [])


def test_server_that_gave_up_is_shown_as_down_and_the_hook_hears_it(rig, start, tmp_path):
    machine = rig(gpus=["H100"])
    options = [
        "--max-restarts",
        "0",
        "--on-event",
        hook(tmp_path, "sleep 0.3; cat >> heard; exit 3"),
    ]
    run = start([*options, *machine.command()], machine.env)
    os.kill(run.ready()["pid"], signal.SIGKILL)
    assert run.wait() == 75
    heard = [json.loads(line)["event"] for line in (tmp_path / "heard").read_text().splitlines()]
    assert heard == ["ready", "failure", "gave_up"] and "ended with status 3" in run.said
    (server,) = status()["down"]
    assert (server["causes"], server["reduced"]) == (["host_oom"], [])
    assert server["gave_up"]["log"] == server["failures"][0]["log"] is not None
    assert "--max-restarts 0 is used up" in cli("status").stdout


def test_hook_that_hangs_delays_no_restart_and_is_not_left_behind(rig, start, tmp_path):
    machine = rig(gpus=["H100"])
    program = hook(tmp_path, "sleep 500 & echo $! >> pids; wait")
    run = start(["--on-event", program, *machine.command()], machine.env)
    os.kill(run.ready()["pid"], signal.SIGKILL)
    assert complete(run.wait_for("ready", 2)["url"], model=str(machine.model))
    pids = eventually(lambda: (found := (tmp_path / "pids").read_text().split())[2:] and found)
    hanging = [psutil.Process(int(pid)) for pid in pids if psutil.pid_exists(int(pid))]
    assert hanging and run.stop() == 0
    eventually(lambda: not any(map(alive, hanging)))


def test_hook_that_is_missing_costs_a_warning(rig, once):
    run = once(rig(gpus=["H100"]), options=["--on-event", "notify --now"])
    assert run.code == 0 and "takes one program and no arguments" in run.said


def test_saved_output_is_bounded_and_a_cut_line_is_left_out(tmp_path):
    output = b"--api-key " + b"s" * saved_output.KEPT_BYTES + b"\nlast \xff line"
    paths = [saved_output.save(tmp_path, output, "unknown", []) for _ in range(60)]
    kept = list((tmp_path / "logs").iterdir())
    assert len(kept) == 50 and Path(paths[-1]) in kept
    assert Path(paths[-1]).read_text() == "last \ufffd line\n"
    assert saved_output.save(kept[0], output, "unknown", []) is None


def history(*entries):
    """Each entry has the minute, the supervisor's pid, the event and its other fields."""
    common = {"host": socket.gethostname(), "command": ["vllm"]}
    return [
        {"time": f"2026-12-01T03:{minute:02}:00.000+00:00", "supervisor": pid, "event": name}
        | common
        | dict(*fields)
        for minute, pid, name, *fields in entries
    ]


SERVING = [(0, 7, "start"), (0, 7, "launch"), (5, 7, "ready")]
CUT = {"reduced": [{"flag": "--max-num-seqs", "from": 256, "to": 64}]}


@pytest.mark.parametrize(
    ("later", "pid", "restarts", "downtime_min"),
    [
        ([], 7, 0, 0),
        ([(9, 7, "hanging", {"still_s": 60}), (10, 7, "recovered")], 7, 0, 2),
        # A repair of several attempts is one restart.
        (
            [
                (9, 7, "failure"),
                (9, 7, "launch"),
                (10, 7, "failure"),
                (10, 7, "launch"),
                (12, 7, "ready"),
            ],
            7,
            1,
            3,
        ),
        # systemd starts another autolaunch, and a container's has the same pid again.
        (
            [
                (9, 7, "failure"),
                (9, 7, "gave_up"),
                (10, 8, "start"),
                (10, 8, "launch"),
                (13, 8, "ready"),
            ],
            8,
            1,
            4,
        ),
        ([(10, 7, "start"), (10, 7, "launch"), (13, 7, "ready")], 7, 1, 3),
        ([(9, 7, "stopped"), (20, 8, "start"), (20, 8, "launch"), (23, 8, "ready")], 8, 0, 0),
        # The same command, started by mistake beside the first, finds the port taken.
        ([(9, 8, "start"), (9, 8, "gave_up")], 7, 0, 0),
        ([(9, 7, "hanging"), (9, 7, "ready", {"reduced": 5})], 7, 0, 0),
    ],
)
def test_restarts_and_downtime(later, pid, restarts, downtime_min):
    (told,) = [one for one in story.stories(history(*SERVING, *later), [pid]) if one.pid == pid]
    assert (told.restarts, told.downtime_s(2e9)) == (restarts, downtime_min * 60)


def test_reduction_keeps_its_date_over_a_stop_and_goes_when_it_is_taken_back():
    events = [*SERVING, (9, 7, "ready", CUT), (10, 7, "stopped"), (20, 8, "start")]
    (told,) = story.stories(history(*events, (23, 8, "ready", CUT)), [8])
    assert [one["since"][11:16] for one in told.reduced] == ["03:09"]
    assert story.stories(history(*events, (23, 8, "ready")), [8])[0].reduced == []
