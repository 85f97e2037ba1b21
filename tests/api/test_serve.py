"""`autolaunch.serve()` is a guest in its caller's process. Each caller here is a real one."""

import secrets
import socket
import sys
import textwrap

import pytest

import autolaunch
import sim
from harness import ROOT, eventually
from sim.rig import free_port

_PRELUDE = f"""\
import gc, os, signal, subprocess, sys, threading, psutil, autolaunch
sys.path.append({str(ROOT / "tests")!r})
from harness import complete, eventually
"""


@pytest.fixture
def machine(rig):
    return rig(args=["--max-model-len", "4096"])


@pytest.fixture
def caller(start):
    def call(machine, body, code=0):
        script = f"{_PRELUDE}command = {machine.command()!r}\n{textwrap.dedent(body)}"
        run = start([], machine.env, program=[sys.executable, "-c", script])
        assert run.wait() == code, run.err.decode()
        return run

    return call


def test_server_is_repaired_and_verified_before_it_is_returned(rig, caller):
    machine = rig(sim.case_b)
    body = """
        with autolaunch.serve(command, no_preflight=True, reserve="100MiB") as server:
            assert complete(server.url, model=command[2])["choices"]
            assert 20_000 < server.context < 40960
        assert psutil.Process().children() == []
        server.stop()
    """
    caller(machine, body)
    assert [launch["outcome"] for launch in machine.launches()] == ["failed", "stopped"]


def test_refusal_is_an_error_with_its_cause(rig, caller):
    body = """
        try:
            autolaunch.serve(command, min_context=40000, min_concurrency=9)
        except autolaunch.LaunchError as error:
            print(error.cause, error.exit_code)
    """
    assert caller(rig(sim.case_b), body).out.endswith(b"context_exceeds_kv 78\n")


def test_signal_handlers_and_other_children_are_left_alone(machine, caller):
    body = """
        def state():
            handlers = [signal.getsignal(number) for number in signal.valid_signals()]
            return handlers, signal.pthread_sigmask(signal.SIG_BLOCK, []), signal.set_wakeup_fd(-1)
        signal.signal(signal.SIGTERM, lambda *_: None)
        before = state()
        ended = subprocess.Popen(["sh", "-c", "exit 7"])
        living = subprocess.Popen(["cat"], stdin=subprocess.PIPE, start_new_session=True)
        with autolaunch.serve(command):
            assert state() == before
        assert state() == before and living.poll() is None
        living.stdin.close()
        print("statuses", ended.wait(), living.wait())
    """
    assert caller(machine, body).out.endswith(b"statuses 7 0\n")


@pytest.mark.parametrize("handler", ["signal.SIG_IGN", "reap"])
def test_caller_that_reaps_every_child_breaks_nothing(machine, caller, handler):
    body = f"""
        def reap(*_):
            try:
                while os.waitpid(-1, os.WNOHANG)[0]:
                    pass
            except ChildProcessError:
                pass
        signal.signal(signal.SIGCHLD, {handler})
        autolaunch.serve(command).stop()
    """
    assert b"Traceback (most recent call last):\n  File" not in caller(machine, body).err
    assert machine.survivors() == []


def test_server_outlives_the_thread_that_started_it(machine, caller):
    body = """
        servers = []
        thread = threading.Thread(target=lambda: servers.append(autolaunch.serve(command)))
        thread.start()
        thread.join()
        with servers[0] as server:
            assert complete(server.url, model=command[2])["choices"]
    """
    caller(machine, body)
    assert [launch["outcome"] for launch in machine.launches()] == ["stopped"]


def test_repeated_use_leaks_nothing(machine, caller, tmp_path):
    body = f"""
        gc.disable()
        me = psutil.Process()
        before = me.num_fds(), threading.active_count(), []
        for _ in range(3):
            autolaunch.serve(command, status_port={free_port()}, events="{tmp_path}/events").stop()
        try:
            eventually(lambda: (me.num_fds(), threading.active_count(), me.children()) == before)
        finally:
            print(threading.enumerate(), os.listdir("/proc/self/fd"), file=sys.stderr)
    """
    caller(machine, body)
    assert len(machine.launches()) == 3


@pytest.mark.parametrize(("ending", "code"), [("pass", 0), ("raise KeyError", 1)])
def test_caller_that_forgets_to_stop_still_lets_the_engine_drain(machine, caller, ending, code):
    caller(machine, f"autolaunch.serve(command)\n{ending}", code)
    assert (machine.survivors(), machine.launches()[0]["sigterms"]) == ([], 1)


def test_caller_that_vanishes_takes_the_engine_along(machine, caller):
    caller(machine, "autolaunch.serve(command)\nos._exit(3)", 3)
    assert eventually(lambda: not machine.survivors() and not machine.shm_files())


def test_forked_child_that_exits_neither_hangs_nor_stops_the_server(machine, caller):
    body = """
        with autolaunch.serve(command) as server:
            if os.fork() == 0:
                sys.exit(5)
            assert os.waitstatus_to_exitcode(os.wait()[1]) == 5
            assert complete(server.url, model=command[2])["choices"]
    """
    caller(machine, body)
    assert len(machine.launches()) == 1


def test_interrupted_start_leaves_nothing(rig, caller):
    machine = rig(faults=[sim.hang("weights")])
    body = """
        def interrupt():
            eventually(lambda: len(psutil.Process().children(recursive=True)) > 2)
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        threading.Thread(target=interrupt).start()
        try:
            autolaunch.serve(command)
        except KeyboardInterrupt:
            print("left", psutil.Process().children())
    """
    assert caller(machine, body).out.endswith(b"left []\n")
    assert machine.survivors() == []


def test_callers_notify_socket_stays_the_callers(machine, caller):
    name = secrets.token_hex(8)
    machine.env["NOTIFY_SOCKET"] = f"@{name}"
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(f"\0{name}")
        caller(machine, "autolaunch.serve(command).stop()\nos.environ['NOTIFY_SOCKET']")
        with pytest.raises(BlockingIOError):
            manager.recv(100, socket.MSG_DONTWAIT)
    assert "NOTIFY_SOCKET" not in machine.launches()[0]["env"]


def test_server_keeps_its_profile_and_other_calls_do_not_get_it(rig, caller, tmp_path):
    (tmp_path / "own.yaml").write_text("common: {causes: {shm: [the ring is too small]}}")
    error = "OSError: the ring is too small"
    machine = rig(gpus=["H100"], faults=[sim.crash("weights", error, launch=2)])
    body = f"""
        import json, pathlib, pytest, shlex
        folder = pathlib.Path({str(tmp_path)!r})
        events, line = folder / "events", "SITE='a b' " + shlex.join(command)
        with autolaunch.serve(line, profile=folder / "own.yaml", events=events, state_dir=folder):
            assert autolaunch.diagnose({error!r}).cause == "unknown"
            with pytest.raises(ValueError, match="the same profile="):
                autolaunch.serve(command)
            told = [json.loads(line) for line in events.read_text().splitlines()]
            engine = psutil.Process(next(event["pid"] for event in told if "pid" in event))
            assert engine.environ()["SITE"] == "a b"
            engine.kill()
            eventually(lambda: '"cause": "shm"' in events.read_text())
        autolaunch.serve(command).stop()
    """
    caller(machine, body)
    assert (tmp_path / "history.jsonl").exists()


def test_bad_size_and_taken_status_port_are_clear_errors():
    with pytest.raises(ValueError, match="memory wants a size"):
        autolaunch.serve("vllm serve model", memory="lots")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        with pytest.raises(autolaunch.LaunchError) as raised:
            autolaunch.serve("vllm serve model", status_port=taken.getsockname()[1])
        assert (raised.value.cause, raised.value.exit_code) == ("port_in_use", 69)
