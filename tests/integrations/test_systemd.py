"""What autolaunch tells systemd, heard on a socket that stands in for it."""

import os
import secrets
import signal
import socket
import threading

import pytest

import sim
from autolaunch.core import events
from autolaunch.core.options import Options
from autolaunch.discovery.workload import read_command
from autolaunch.integrations.service import Service
from autolaunch.integrations.systemd import notify
from harness import complete, eventually

FITS = ("--max-model-len", "4096")
HIDDEN = {"NOTIFY_SOCKET", "WATCHDOG_USEC", "WATCHDOG_PID"}


class Manager:
    def __init__(self):
        self.socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self.socket.setblocking(False)
        self._lines = []

    def bind(self, address):
        self.socket.bind(address.replace("@", "\0", 1) if address[0] == "@" else address)
        self.env = {"NOTIFY_SOCKET": address}

    def lines(self):
        try:
            while True:
                self._lines += self.socket.recv(4096).decode().split("\n")
        except BlockingIOError:
            return self._lines

    def hear(self, start, since=0):
        """The position of the first line that starts so."""

        def found():
            return [at for at, line in enumerate(self.lines()) if line.startswith(start)]

        return eventually(lambda: [at for at in found() if at >= since])[0]

    def extensions_s(self):
        prefix = "EXTEND_TIMEOUT_USEC="
        return [int(x.removeprefix(prefix)) / 1e6 for x in self.lines() if x.startswith(prefix)]


@pytest.fixture
def manager(request, tmp_path, monkeypatch):
    one = Manager()
    with one.socket:
        monkeypatch.chdir(tmp_path)
        os.mkdir("n")
        # Through /proc, since a socket's path is limited to 108 bytes.
        file = f"/proc/{os.getpid()}/cwd/n/notify"
        one.bind(file if getattr(request, "param", "") == "file" else f"@{secrets.token_hex(8)}")
        yield one


@pytest.fixture
def notifier(manager):
    made = []

    def make(**env):
        service = Service(read_command(["vllm", "serve", "model"], {}, Options()), Options())
        made.append(notify.Notifier(service, {**manager.env, **env}, pytest.fail))
        return made[-1]

    yield make
    for one in made:
        one.close()


READY = events.Ready(1, "http://127.0.0.1:1", 1, [], "", verified=True, context=1)


@pytest.mark.parametrize("manager", ["file", "abstract"], indirect=True)
def test_ready_is_said_once_and_only_after_the_repair(rig, start, manager):
    machine = rig(sim.case_b)
    run = start(["--no-preflight", *machine.command()], machine.env | manager.env)
    ready = manager.hear("READY=1")
    assert complete(f"http://127.0.0.1:{machine.port}", model=str(machine.model))["choices"]
    failed = manager.hear("STATUS=attempt 1 failed: context_exceeds_kv")
    assert manager.hear("STATUS=attempt 1: ") < failed < manager.hear("STATUS=attempt 2: ") < ready
    assert run.stop() == 0
    assert ready < manager.hear("STATUS=serving at") < manager.hear("STOPPING=1")
    assert manager.lines().count("READY=1") == manager.lines().count("STOPPING=1") == 1


def test_start_that_gives_up_is_never_ready(rig, start, manager):
    machine = rig(sim.case_b)
    run = start(
        ["--min-context", "40000", "--min-concurrency", "9", *machine.command()],
        machine.env | manager.env,
    )
    manager.hear("STATUS=failed (context_exceeds_kv)")
    assert run.wait() == 78
    assert "READY=1" not in manager.lines()


def test_our_own_time_outs_act_before_systemds(rig, start, manager):
    machine = rig(args=FITS)
    options = ["--stall-timeout", "2000", "--stop-timeout", "900"]
    run = start([*options, *machine.command()], machine.env | manager.env)
    manager.hear("READY=1")
    starting = manager.extensions_s()
    assert run.stop() == 0
    manager.hear("STATUS=stopped")
    (stopping,) = manager.extensions_s()[len(starting) :]
    assert starting[-1] > 3 * 2000 and stopping > 900 + 120


def test_engine_cannot_speak_for_the_service(rig, start, manager):
    machine = rig(args=FITS)
    env = machine.env | manager.env | {"WATCHDOG_USEC": "9000000", "WATCHDOG_PID": "1"}
    start(machine.command(), env)
    manager.hear("READY=1")
    assert not HIDDEN & machine.launches()[0]["env"].keys()
    assert "WATCHDOG=1" not in manager.lines(), "that watchdog was another process's"


def test_watchdog_is_fed_while_a_restart_waits_for_memory(rig, start, manager):
    machine = rig(args=FITS, release_s=3)
    env = machine.env | manager.env | {"WATCHDOG_USEC": "400000"}
    start(machine.command(), env)
    manager.hear("READY=1")
    os.kill(machine.launches()[0]["pids"]["core"], signal.SIGKILL)
    failed = manager.hear("STATUS=the server failed")
    relaunched = manager.hear("STATUS=attempt 1", failed)
    manager.hear("STATUS=serving at", relaunched)
    assert manager.lines()[failed:relaunched].count("WATCHDOG=1") >= 2
    assert not any(line.startswith("EXTEND") for line in manager.lines()[failed:])


def test_watchdog_starves_once_the_loop_is_silent_for_too_long(notifier, manager, monkeypatch):
    monkeypatch.setattr(notify, "_SERVING_SILENCE_S", 0)
    listener = notifier(WATCHDOG_USEC="40000")
    manager.hear("WATCHDOG=1")
    listener(READY)
    ready = manager.hear("READY=1")
    threading.Event().wait(0.2)
    assert "WATCHDOG=1" not in manager.lines()[ready:]
    listener(events.TakeBack(1, {}))
    manager.hear("WATCHDOG=1", ready)


def test_busy_systemd_neither_blocks_the_supervisor_nor_misses_ready(notifier, manager):
    listener = notifier()
    for _ in range(2000):
        listener(events.Waiting("the port"))
    listener(READY)
    manager.hear("READY=1")
    assert len(manager.extensions_s()) == 2000


def test_status_text_cannot_pose_as_another_field(notifier, manager):
    notifier()(events.Waiting("pid 7 (x\nREADY=1\n\udcff" + "é" * 9000))
    assert manager.hear("STATUS=waiting: pid 7") == len(manager.lines()) - 1
    assert "READY=1" not in manager.lines()


@pytest.mark.parametrize("address", ["absent", "/" + "x" * 200])
def test_unusable_socket_is_one_warning_and_no_failure(rig, once, address):
    machine = rig(args=FITS)
    machine.env |= {"NOTIFY_SOCKET": address, "WATCHDOG_USEC": "soon"}
    run = once(machine)
    assert (run.code, run.said.count("cannot notify systemd")) == (0, 1)
