"""Nothing of the engine survives, and nothing else is touched. Real processes throughout."""

import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from harness import AUTOLAUNCH, alive, complete, eventually
from toy_engine import Toy

STUBBORN_WORKERS = """
def hide():
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    os.setsid()
def fork_twice():
    hide()
    if os.fork():
        os._exit(0)
worker(), worker(hide), worker(fork_twice)
"""


@pytest.fixture
def toy(tmp_path):
    toys = []

    def build(body):
        toys.append(Toy(tmp_path, body))
        return toys[-1]

    yield build
    for one in toys:
        for process in one.survivors():
            process.kill()


@pytest.fixture
def shm_path():
    path = Path("/dev/shm", f"autolaunch-test-{secrets.token_hex(6)}")
    yield path
    for leftover in path.parent.glob(f"*{path.name}*"):
        leftover.unlink()


def keeper_of(run):
    return next(p for p in run.descendants() if p.name() == "engine-keeper")


@pytest.mark.parametrize("signum", [signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGKILL])
def test_workers_in_their_own_session_or_orphaned_are_ended(toy, start, signum):
    engine = toy(STUBBORN_WORKERS + "serve()")
    # The orphan has the engine's command line. Were it waited for, the stop would time out.
    run = start(["--stop-timeout", "1000", *engine.command])
    run.ready(), engine.started(4)
    family = run.descendants()
    assert run.stop(signum) == (-9 if signum == signal.SIGKILL else 0)
    if signum == signal.SIGKILL:
        eventually(lambda: not any(map(alive, family)))
    assert engine.survivors() == []


def test_sigkill_of_the_engines_top_process_leaves_no_worker(toy, start):
    engine = toy(STUBBORN_WORKERS + "time.sleep(100)")
    run = start(engine.command)
    os.kill(engine.started(4)[0], signal.SIGKILL)
    assert (run.wait(), run.causes, engine.survivors()) == (75, ["host_oom"], [])


@pytest.mark.parametrize("victim", ["engine", "supervisor", "keeper"])
def test_killed_tree_leaves_no_shared_memory_or_socket(toy, start, shm_path, tmp_path, victim):
    engine = toy(f"""
import _multiprocessing
os.chdir({str(tmp_path)!r})
fd = os.open({str(shm_path)!r}, os.O_RDWR | os.O_CREAT)
os.ftruncate(fd, 4096)
segment = mmap.mmap(fd, 4096)
lock = _multiprocessing.SemLock(1, 1, 1, "/{shm_path.name}", False)
listener = socket.socket(socket.AF_UNIX)
listener.bind("{shm_path}.sock")
serve()""")
    run = start(["--max-restarts", "0", *engine.command])
    run.ready()
    assert len(list(shm_path.parent.glob(f"*{shm_path.name}*"))) == 3
    pids = {
        "engine": engine.notes()[0],
        "supervisor": run.process.pid,
        "keeper": keeper_of(run).pid,
    }
    time.sleep(0.5)
    os.kill(pids[victim], signal.SIGKILL)
    run.wait()
    eventually(lambda: not list(shm_path.parent.glob(f"*{shm_path.name}*")))


def test_files_of_others_in_shared_memory_are_kept(toy, start, shm_path):
    older, newer, read = (Path(f"{shm_path}-{name}") for name in ("older", "newer", "read"))
    older.write_text("x")
    engine = toy(f"""
kept = open({str(older)!r}, "r+")
while not os.path.exists({str(read)!r}):
    time.sleep(0.01)
also = open({str(read)!r})
serve()""")
    run = start(engine.command)
    engine.started(1)
    newer.write_text("x"), read.write_text("x")
    run.ready(), run.stop()
    assert older.exists() and newer.exists() and read.exists()


def test_supervisor_killed_just_after_the_spawn_leaves_nothing(toy, start):
    engine = toy(STUBBORN_WORKERS + "serve()")
    for delay_s in (0, 0.01, 0.03, 0.06):
        run = start(engine.command)
        run.wait_for("launch")
        time.sleep(delay_s)
        psutil.Process(run.process.pid).suspend()
        family = run.descendants()
        run.stop(signal.SIGKILL)
        eventually(lambda family=family: not any(map(alive, family)))
        assert engine.survivors() == []


def test_worker_that_forks_during_the_sweep_is_ended(toy, start):
    engine = toy("""
def hop():
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    note()
    for _ in range(3000):
        os.setsid()
        time.sleep(0.005)
        if os.fork():
            os._exit(0)
worker(hop)
serve()""")
    run = start(engine.command)
    run.ready(), engine.started(2)
    assert (run.stop(), engine.survivors()) == (0, [])


def test_worker_that_forks_and_exits_does_not_outrun_the_sweep_after_the_keeper(toy, start):
    engine = toy("""
def hop():
    note()
    for _ in range(20_000):
        time.sleep(0.0005)
        if os.fork():
            os._exit(0)
worker(hop)
time.sleep(100)""")
    read_end, write_end = os.pipe()  # at its end only once every holder has gone
    run = start(engine.command, pass_fds=[write_end])
    os.close(write_end)
    engine.started(2)
    keeper_of(run).kill()
    assert run.wait() == 75
    os.set_blocking(read_end, False)
    assert os.read(read_end, 1) == b""
    os.close(read_end)


def test_engine_that_kills_its_group_and_quits_its_parent_harms_only_itself(toy, start):
    engine = toy(
        STUBBORN_WORKERS
        + """
time.sleep(0.3)
os.kill(os.getppid(), signal.SIGQUIT)
print("RuntimeError: No CUDA GPUs are available")
os.killpg(0, signal.SIGKILL)"""
    )
    run = start(engine.command)
    assert (run.wait(), run.causes, engine.survivors()) == (69, ["no_device"], [])


def test_pkill_by_the_engines_name_would_miss_the_keeper(toy, start):
    run = start(toy("serve()").command)
    run.ready()
    assert "".join(keeper_of(run).cmdline()) == "engine-keeper"


def test_killed_keeper_leaves_no_orphan_holding_the_output(toy, start):
    engine = toy(STUBBORN_WORKERS + "time.sleep(100)")
    run = start(engine.command)
    engine.started(4)
    keeper_of(run).kill()
    assert (run.wait(), engine.survivors()) == (75, [])
    assert "keeper was killed" in run.said


def test_child_forked_by_the_caller_of_serve_does_not_keep_the_engine(toy, start):
    engine = toy(STUBBORN_WORKERS + "serve()")
    script = f"""
import os, time, autolaunch
server = autolaunch.serve({engine.command!r})
if child := os.fork():
    print(child, flush=True)
    os.kill(os.getpid(), 9)
time.sleep(60)"""
    run = start([], program=[sys.executable, "-c", script])
    assert run.wait() == -9
    child = psutil.Process(int(run.out))
    eventually(lambda: not engine.survivors())
    assert alive(child)
    child.kill()


def test_sigterm_goes_once_to_the_engine_behind_a_prefix_and_lets_it_drain(toy, start, tmp_path):
    engine = toy("""
def drain(*_):
    note("term")
    time.sleep(0.5)
    print("drained")
    os._exit(0)
worker(lambda: signal.signal(signal.SIGTERM, lambda *_: note("term")))
signal.signal(signal.SIGTERM, drain)
serve()""")
    conda = tmp_path / "conda"
    conda.write_text(f"#!{sys.executable}\nimport subprocess, sys\nsubprocess.run(sys.argv[4:])\n")
    conda.chmod(0o755)
    run = start([conda, "run", "-n", "vllm", *engine.command])
    run.ready()
    assert run.stop() == 0
    assert engine.notes("term") == engine.notes()[:1] and b"drained" in run.out


def test_stopped_engine_is_woken_to_drain(toy, start):
    engine = toy("signal.signal(signal.SIGTERM, lambda *_: (note('term'), os._exit(0)))\nserve()")
    run = start(engine.command)
    run.ready()
    os.kill(engine.notes()[0], signal.SIGSTOP)
    assert run.stop() == 0 and engine.notes("term")


@pytest.mark.parametrize(("timeout_s", "second"), [("1000", True), ("0.3", False)])
def test_engine_that_ignores_sigterm_ends_on_a_second_ctrl_c_or_the_timeout(
    toy, start, timeout_s, second
):
    engine = toy("signal.signal(signal.SIGTERM, lambda *_: note('term'))\nserve()")
    run = start(["--stop-timeout", timeout_s, *engine.command])
    run.ready()
    run.process.send_signal(signal.SIGINT)
    eventually(lambda: engine.notes("term"))
    if second:
        run.process.send_signal(signal.SIGINT)
    assert (run.wait(30), engine.survivors()) == (0, [])


def test_time_under_ctrl_z_is_no_hang(toy, start, tmp_path):
    go = tmp_path / "go"
    engine = toy(f"while not os.path.exists({str(go)!r}): time.sleep(0.05)\nserve()")
    run = start(["--stall-timeout", "5", *engine.command])
    engine.started(1)
    run.process.send_signal(signal.SIGSTOP)
    time.sleep(6)
    run.process.send_signal(signal.SIGCONT)
    time.sleep(0.5)
    go.touch()
    assert run.ready()["attempt"] == 1


def test_hostile_inheritance_breaks_neither_us_nor_the_engine(toy, start, tmp_path):
    def spoil():
        for signum in (signal.SIGHUP, signal.SIGPIPE, signal.SIGCHLD):
            signal.signal(signum, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
        os.closerange(0, 3)

    engine = toy("""
assert signal.getsignal(signal.SIGHUP) == signal.getsignal(signal.SIGCHLD) == signal.SIG_DFL
assert not signal.pthread_sigmask(signal.SIG_BLOCK, [])
assert os.path.samefile("/dev/stdin", os.devnull)
print("to nowhere")
serve()""")
    run = start(engine.command, preexec_fn=spoil)
    url = run.ready()["url"]
    run.process.send_signal(signal.SIGHUP)  # ignored at our start, as under nohup
    time.sleep(0.5)
    assert complete(url) and not run.events("stopping")
    assert (run.stop(), engine.survivors()) == (0, [])


def test_engine_gets_our_environment_and_descriptors(toy, start):
    read_end, write_end = os.pipe()
    engine = toy(f"os.write({write_end}, open('/proc/self/environ', 'rb').read())\nserve()")
    env = {"ODD": "a b\n$c", "PATH": os.environ["PATH"], "HF_HUB_OFFLINE": "1"}
    run = start(
        ["--once", *engine.command], env | {"AUTOLAUNCH_STATE_DIR": ""}, pass_fds=[write_end]
    )
    assert run.wait() == 0
    seen = dict(item.split("=", 1) for item in os.read(read_end, 65536).decode().split("\0")[:-1])
    assert {k: v for k, v in seen.items() if "AUTOLAUNCH" not in k} == env | {
        "PYTHONUNBUFFERED": "1"
    }
    os.close(read_end), os.close(write_end)


def test_as_pid_1_strangers_are_reaped_and_sigterm_stops(toy, start):
    namespace = ["unshare", "--pid", "--fork", "--mount-proc", "--kill-child"]
    if not shutil.which("unshare") or subprocess.run([*namespace, "true"]).returncode:
        pytest.skip("cannot create a pid namespace here")
    engine = toy(STUBBORN_WORKERS + "serve()")
    run = start(engine.command, program=[*namespace, *AUTOLAUNCH])
    run.ready()
    init = run.descendants()[0]
    subprocess.run(["nsenter", "-t", str(init.pid), "-p", "sh", "-c", "sleep 0.3 &"], check=True)
    assert len(init.children()) == 2
    eventually(lambda: len(init.children()) == 1)
    init.terminate()
    assert (run.wait(), engine.survivors()) == (0, [])


def test_once_stopped_before_it_verifies_exits_with_the_signal(toy, start):
    engine = toy("time.sleep(100)")
    run = start(["--once", *engine.command])
    engine.started(1)
    assert (run.stop(), run.causes) == (128 + signal.SIGTERM, [])


def test_sigterm_while_the_interpreter_exits_keeps_the_exit_code(toy, start):
    late = """
import os, sys
from autolaunch.cli import main
class Late:
    def __del__(self, kill=os.kill, me=os.getpid()):
        kill(me, 15)
sys.late = Late()
sys.exit(main())
"""
    assert start(toy("sys.exit(3)").command, program=[sys.executable, "-c", late]).wait() == 75


def test_missing_engine_is_reported_as_such(start, tmp_path):
    for options in ([], ["--no-preflight"]):
        run = start(
            [*options, tmp_path / "vllm", "serve", "model", "--host", "127.0.0.1", "--port", "0"]
        )
        assert run.wait() == 69 and "not installed" in run.said


def test_second_server_on_the_machine_is_never_touched(rig, start, once):
    neighbour = rig(gpus=["H100"])
    url = start(neighbour.command(), neighbour.env).ready()["url"]
    pids, files = neighbour.survivors(), neighbour.shm_files()
    assert once(rig(), options=["--no-preflight"]).causes == ["context_exceeds_kv"]
    assert (neighbour.survivors(), neighbour.shm_files()) == (pids, files) and files
    assert complete(url, model=str(neighbour.model))


@pytest.mark.parametrize(("options", "launches"), [([], 0), (["--no-preflight"], 1)])
def test_stale_server_sharing_the_port_is_not_taken_for_ours(rig, once, options, launches):
    stale, machine = (rig(version="0.11.0", gpus=["H100"]) for _ in range(2))
    machine.port = stale.port
    with subprocess.Popen(stale.command(), env=stale.env, stdout=subprocess.DEVNULL) as raw:
        eventually(lambda: stale.launches() and stale.launches()[0]["outcome"] == "serving")
        run = once(machine, options=options)
        assert (run.code, len(machine.launches()), run.events("ready")) == (69, launches, [])
        assert f"pid {raw.pid}" in run.said and raw.poll() is None
        raw.terminate()


def test_stranger_that_takes_the_port_during_start_up_gets_no_request(toy, start):
    engine = toy("time.sleep(2)\nserve()")
    run = start([*engine.command, "--api-key", "secret-key"])
    engine.started(1)
    with socket.create_server(("127.0.0.1", engine.port)) as stranger:
        assert (run.wait(), run.causes) == (69, ["port_in_use"])
        stranger.settimeout(0.1)
        with stranger.accept()[0] as connection:
            assert connection.recv(100) == b""


_KEEPER_KILLED_UNSEEN = """
import os, signal, threading, psutil
from autolaunch.process.control import Control
from autolaunch.process.relay import Console, Relay
from autolaunch.process.tree import Tree
control = Control()
tree = Tree({command!r}, os.environ, Relay(Console(), lambda *_: None), control)
control.wait_until(lambda: tree.pid, 30)
os.kill(psutil.Process(tree.pid).ppid(), signal.SIGKILL)
control.wait_until(lambda: tree.ended, 30)
def look():
    while True:
        tree.processes()
threading.Thread(target=look, daemon=True).start()
tree.stop([], 0)
"""


def test_probe_that_looks_at_the_tree_does_not_hide_the_killed_keepers_orphan(toy, start):
    engine = toy("time.sleep(100)")
    script = _KEEPER_KILLED_UNSEEN.format(command=engine.command)
    assert (start([], program=[sys.executable, "-c", script]).wait(), engine.survivors()) == (0, [])
