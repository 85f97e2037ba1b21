"""Healthy engines that are silent, paused or elsewhere are not killed. Simulated engines."""

import contextlib
import json
import os
import signal
import socket
import time
from pathlib import Path
from types import SimpleNamespace

import pytest

import autolaunch
import sim
from autolaunch.core.settings import Endpoint
from autolaunch.diagnosis.scanner import Scanner
from autolaunch.host import cards, memory, ports
from autolaunch.host.monitor import Monitor
from autolaunch.process.progress import Progress
from autolaunch.supervisor import host_memory
from autolaunch.supervisor.launch import Launch
from autolaunch.supervisor.liveness import Liveness
from autolaunch.supervisor.verify import Verifier
from harness import complete, eventually
from real.engines import post
from sim.rig import free_port
from toy_engine import Toy

STALL_S = 2
QUICK = ["--stall-timeout", str(STALL_S)]
FOLLOWER = ["--tensor-parallel-size", "2", "--nnodes", "2", "--node-rank", "1"]
GIB = 2**30


def outlasts_the_stall_timeout(run):
    time.sleep(3 * STALL_S)
    return run.process.poll() is None and run.causes == [] and len(run.events("launch")) == 1


def posing_as(name, toy, *arguments):
    """The toy's script under another engine's name."""
    path = toy.path.with_name(name)
    path.symlink_to(toy.path)
    return [path, *arguments]


@pytest.mark.parametrize(
    ("flags", "level"),
    [(["--headless"], "INFO"), (["--api-server-count", "0"], "INFO"), (["--headless"], "ERROR")],
)
def test_vllm_follower_has_no_core_and_becomes_ready(rig, start, flags, level):
    machine = rig(gpus=["H100"])
    env = machine.env | {"VLLM_LOGGING_LEVEL": level}
    run = start([*QUICK, *machine.command(*FOLLOWER, *flags)], env)
    assert run.ready()["check"] == "nothing" and outlasts_the_stall_timeout(run)
    assert "core" not in machine.launches()[0]["pids"] and b"init engine" not in run.out


def test_follower_that_waits_for_its_head_is_neither_ready_nor_hung(rig, start):
    machine = rig(gpus=["H100"], peers_join_s=None)
    run = start([*QUICK, *machine.command(*FOLLOWER, "--headless")], machine.env)
    eventually(lambda: "waiting for another node" in run.said)
    assert outlasts_the_stall_timeout(run) and run.events("ready") == []


def test_follower_that_dies_ends_its_supervisor(rig, start):
    machine = rig(gpus=["H100"])
    command = machine.command(*FOLLOWER, "--headless")
    run = start([*QUICK, "--max-restarts", "0", *command], machine.env)
    run.ready()
    os.kill(machine.launches()[0]["pids"]["rank0"], signal.SIGKILL)
    assert (run.wait(), machine.survivors()) == (75, [])


@pytest.mark.parametrize(
    ("engine", "rank", "phase"), [("sglang", "1", "graph"), ("vllm", "0", "profile")]
)
def test_rank_that_waits_for_a_slower_node_is_no_hang(rig, once, engine, rank, phase):
    machine = rig(engine=engine, gpus=["H100"], faults=[sim.slow(phase, 6, progress="none")])
    run = once(machine, *FOLLOWER[:-1], rank, options=QUICK)
    assert (run.code, run.causes) == (0, [])


def test_tensorrt_llm_worker_that_says_nothing_becomes_ready(tmp_path, start):
    command = posing_as("trtllm-llmapi-launch", Toy(tmp_path, "time.sleep(100)"))
    run = start([*QUICK, *command, "trtllm-serve", "toy"], os.environ | {"SLURM_PROCID": "1"})
    assert run.ready()["check"] == "nothing" and outlasts_the_stall_timeout(run)


RENDEZVOUS = """
import threading
store = socket.create_server(("127.0.0.1", 0))
threading.Thread(target=lambda: (store.accept(), note("touched")), daemon=True).start()
"""


def test_announced_server_is_found_and_no_other_port_is_touched(tmp_path, start):
    announce = 'print("Starting vLLM server on http://127.0.0.1:" + sys.argv[6])'
    engine = Toy(tmp_path, f"{RENDEZVOUS}{announce}\nserve()")
    run = start([*engine.command, "--port", free_port()])
    ready = run.ready()
    assert (ready["url"], ready["verified"]) == (f"http://127.0.0.1:{engine.port}", True)
    assert "as was assumed" in run.said and engine.notes("touched") == []


def test_port_of_a_rendezvous_does_not_hide_a_hang(tmp_path, start):
    engine = Toy(tmp_path, f"{RENDEZVOUS}time.sleep(100)")
    run = start([*QUICK, *engine.command])
    assert (run.wait(), run.causes, engine.notes("touched")) == (75, ["hang", "hang"], [])


def test_unannounced_port_spares_an_engine_whose_port_was_only_assumed(tmp_path, start):
    engine, own = Toy(tmp_path, f"{RENDEZVOUS}time.sleep(100)"), tmp_path / "own.yaml"
    own.write_text(f"vllm: {{defaults: {{port: [{{value: {engine.port}}}]}}}}")
    run = start([*QUICK, *engine.command[:-2]], os.environ | {"AUTOLAUNCH_PROFILE": str(own)})
    assert (run.ready()["check"], run.causes, engine.notes("touched")) == ("port", [], [])


def test_llama_server_is_found_without_a_line_of_log(tmp_path, start):
    engine = Toy(tmp_path, "serve()")
    run = start(posing_as("llama-server", engine, "-hf", "toy/toy", "--port", free_port()))
    assert run.ready()["url"].endswith(f":{engine.port}") and run.ready()["verified"]


@pytest.mark.parametrize(("holder_shares", "taken"), [(True, False), (False, True)])
def test_port_can_be_shared_only_with_a_holder_that_agrees(holder_shares, taken):
    with socket.create_server(("127.0.0.1", 0), reuse_port=holder_shares) as holder:
        address = holder.getsockname()
        assert ports.is_taken(Endpoint(*address, shares_port=True)) == taken
        assert ports.is_taken(Endpoint(*address))


@pytest.mark.parametrize(
    ("stop", "go_on", "flags"),
    [
        ("/pause", "/resume", []),
        ("/sleep", "/wake_up", ["--enable-sleep-mode", "--disable-log-stats"]),
    ],
)
def test_paused_vllm_is_sent_no_request_and_is_watched_again_later(rig, start, stop, go_on, flags):
    machine = rig(gpus=["H100"])
    run = start([*QUICK, *machine.command(*flags)], machine.env | {"VLLM_SERVER_DEV_MODE": "1"})
    ready = run.ready()
    prompts = machine.launches()[0]["prompts"]
    post(ready["url"], stop)
    run.wait_for("paused")
    assert outlasts_the_stall_timeout(run) and run.events("hanging") == []
    post(ready["url"], go_on)
    run.wait_for("resumed")
    assert machine.launches()[0]["prompts"] == prompts
    os.kill(machine.launches()[0]["pids"]["core"], signal.SIGSTOP)
    assert run.wait_for("failure")["cause"] == "hang"


def test_vllm_that_is_too_busy_to_say_that_it_is_still_paused_is_left_alone(rig, start):
    machine = rig(gpus=["H100"])
    run = start([*QUICK, *machine.command()], machine.env | {"VLLM_SERVER_DEV_MODE": "1"})
    post(run.ready()["url"], "/pause")
    run.wait_for("paused")
    os.kill(machine.launches()[0]["pids"]["core"], signal.SIGSTOP)
    time.sleep(STALL_S)  # each question now times out
    assert outlasts_the_stall_timeout(run) and run.events("resumed") == []


PAUSE = ("/pause_generation", "/continue_generation")
RELEASE = ("/release_memory_occupation", "/resume_memory_occupation")


@pytest.mark.parametrize(
    ("version", "routes", "flags"),
    [
        ("1.0.1", PAUSE, []),
        ("0.5.20", PAUSE, []),
        ("0.5.5", PAUSE, []),
        ("1.0.1", RELEASE, []),
        ("0.5.5", RELEASE, ["--enable-memory-saver"]),
    ],
)
def test_held_sglang_is_left_alone_and_is_watched_again_later(rig, start, version, routes, flags):
    machine = rig(engine="sglang", version=version, gpus=["H100"])
    run = start([*QUICK, *machine.command(*flags)], machine.env)
    ready = run.ready()
    post(ready["url"], routes[0])
    assert outlasts_the_stall_timeout(run)
    assert not (flags and machine.launches()[0]["prompts"])
    post(ready["url"], routes[1])
    assert complete(ready["url"], model=str(machine.model))["choices"]
    eventually(lambda: len(run.events("paused")) == len(run.events("resumed")))
    os.kill(machine.launches()[0]["pids"]["rank0"], signal.SIGSTOP)
    assert run.wait_for("failure", timeout_s=90)["cause"] == "hang"


def test_sglang_that_says_it_is_not_paused_and_answers_no_request_is_hung(tmp_path, start):
    """So it is when the detokenizer is stuck, and the scheduler is not."""
    stuck = tmp_path / "stuck"
    engine = Toy(
        tmp_path,
        f"""
def generate(self):
    time.sleep(100 if os.path.exists({str(stuck)!r}) else 0)
    Handler.do_GET(self)
Handler.do_POST = generate
serve()""",
    )
    run = start([*QUICK, *posing_as("sglang", engine, *engine.command[1:])])
    run.ready()
    stuck.touch()
    assert run.wait_for("failure")["cause"] == "hang"


def answering_500(tmp_path, condition, words):
    return Toy(
        tmp_path,
        f"""
def fussy(self):
    request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
    self.send_response(500 if {condition} else 200), self.end_headers()
    self.wfile.write(json.dumps({{"message": {words!r}, "choices": [{{"text": "4"}}]}}).encode())
Handler.do_POST = fussy
serve()""",
    )


def test_server_that_fails_only_the_probe_of_random_tokens_is_kept(tmp_path, start):
    engine = answering_500(tmp_path, "isinstance(request['prompt'], list)", "no")
    run = start(["--once", *engine.command])
    assert (run.wait(), run.ready()["check"]) == (0, "request") and "probe got 500" in run.said


def test_server_that_fails_every_request_is_not_ready(tmp_path, start):
    run = start(["--once", *answering_500(tmp_path, "True", "no").command])
    assert (run.wait(), run.events("ready")) == (75, [])


@pytest.mark.parametrize(
    ("engine", "options", "grace_s"),
    [("sglang", [], 3600), ("sglang", ["--stop-timeout", "20"], 20), ("vllm", [], 30)],
)
def test_sglang_drains_for_as_long_as_the_manager_allows(rig, start, engine, options, grace_s):
    machine = rig(engine=engine, gpus=["H100"], drain_s=1)
    run = start([*options, *machine.command()], machine.env)
    run.ready()
    assert (run.stop(), run.events("stopping")[0]["grace_s"]) == (0, grace_s)
    assert machine.launches()[0]["outcome"] == "stopped"


def test_paused_sglang_cannot_drain_and_is_not_waited_for(rig, start):
    machine = rig(engine="sglang", gpus=["H100"])
    run = start([*QUICK, *machine.command()], machine.env)
    post(run.ready()["url"], PAUSE[0])
    run.wait_for("paused")
    assert (run.stop(), run.events("stopping")[0]["grace_s"]) == (0, 30)


def test_ignored_hardware_fault_is_one_warning(rig, start):
    machine = rig(gpus=["H100"])
    run = start([*QUICK, "--ignore", "health", *machine.command()], machine.env)
    run.ready()
    machine.xid(0, 95)
    eventually(lambda: "Xid 95" in run.said)
    machine.xid(0, 95)
    assert outlasts_the_stall_timeout(run) and run.said.count("Xid 95") == 1


class InProcess:
    """Runs `serve()`, so that a test can replace parts of autolaunch."""

    def __init__(self, tmp_path):
        self._events, self.stack = tmp_path / "events", contextlib.ExitStack()

    def start(self, command):
        options = {"max_restarts": 0, "no_preflight": True, "stall_timeout": STALL_S}
        return self.stack.enter_context(autolaunch.serve(command, events=self._events, **options))

    def events(self, name):
        lines = self._events.read_text().split("\n")[:-1]
        return [event for event in map(json.loads, lines) if event["event"] == name]


@pytest.fixture
def in_process(tmp_path):
    supervisor = InProcess(tmp_path)
    with supervisor.stack:
        yield supervisor


@pytest.mark.parametrize(
    ("owner", "name"),
    [
        (Verifier, "__init__"),
        (Verifier, "__call__"),
        (ports, "listeners"),
        (Progress, "sample"),
        (Launch, "find_engine"),
        (Scanner, "feed"),
        (Liveness, "__init__"),
        (Liveness, "step"),
        (Monitor, "poll"),
    ],
)
def test_bug_of_ours_turns_one_step_off_with_one_warning(
    rig, in_process, monkeypatch, capfd, owner, name
):
    machine = rig(gpus=["H100"])
    monkeypatch.setattr("os.environ", machine.env)
    monkeypatch.setattr(owner, name, lambda *_: 1 / 0)
    if owner is Monitor:  # the stub of NVML is loaded only by a new process
        monkeypatch.setattr("autolaunch.host.gpus.installed", lambda _: cards.lookup("H100"))
    server = in_process.start(machine.command())
    time.sleep(2 * STALL_S)
    assert complete(server.url, model=str(machine.model))["choices"]
    assert capfd.readouterr().err.count("ZeroDivisionError") == 1
    assert (in_process.events("failure"), len(machine.launches())) == ([], 1)


class Host:
    """Figures that pose as a host of 8 GiB. Nothing is really limited."""

    def __init__(self, tmp_path, monkeypatch):
        self._readings = [GIB // 4]
        self.grow = tmp_path / "grow"
        body = f"""
import threading
def grow():
    global ballast
    while not os.path.exists({str(self.grow)!r}):
        time.sleep(0.05)
    ballast = b'x' * (200 << 20)
    note("grown")
threading.Thread(target=grow).start()
serve()"""
        self.engine = Toy(tmp_path, body)
        self.command = [*self.engine.command, "--device", "cpu"]
        monkeypatch.setattr(memory, "total_and_available", self._read)
        monkeypatch.setattr(memory, "of_whole_host", lambda: (8 * GIB, 0))
        monkeypatch.setattr(host_memory, "ZFS_STATISTICS", tmp_path / "arcstats")

    def _read(self):
        return 8 * GIB, self._readings.pop(0) if self._readings[1:] else self._readings[0]

    def leaves(self, *available_bytes):
        """The next readings, of which the last one stays."""
        self._readings = list(available_bytes)

    def let_the_engine_grow(self):
        self.grow.touch()
        eventually(lambda: self.engine.notes("grown"))


@pytest.fixture
def host(tmp_path, monkeypatch):
    return Host(tmp_path, monkeypatch)


def test_host_memory_that_another_process_takes_is_one_warning(host, in_process):
    in_process.start(host.command)
    host.leaves(2**20)
    eventually(lambda: in_process.events("warning"))
    time.sleep(2)
    (warning,) = in_process.events("warning")
    assert "did not cause that" in warning["message"] and host.engine.survivors()


@pytest.mark.parametrize("excuse", ["one reading", "ZFS"])
def test_shortage_that_is_brief_or_only_a_cache_stops_nothing(host, in_process, tmp_path, excuse):
    in_process.start(host.command)
    host.let_the_engine_grow()
    if excuse == "ZFS":
        (tmp_path / "arcstats").write_text(f"name type data\nc_min 4 {GIB}\nsize 4 {3 * GIB}\n")
    host.leaves(2**20, 2**20 if excuse == "ZFS" else GIB // 4)
    time.sleep(4)
    assert in_process.events("failure") == in_process.events("warning") == []


def test_engine_that_takes_the_last_host_memory_is_the_first_victim_and_is_stopped(
    host, in_process
):
    in_process.start(host.command)
    (process,) = host.engine.survivors()
    scores = [
        Path(f"/proc/{pid}/oom_score_adj").read_text()
        for pid in (process.pid, process.ppid(), "self")
    ]
    assert scores[0] == "1000\n" and scores[1] == scores[2]
    host.let_the_engine_grow()
    host.leaves(2**20)
    eventually(lambda: not host.engine.survivors())
    assert in_process.events("failure")[0]["cause"] == "host_oom"


@pytest.mark.parametrize(
    ("others_gib", "serving", "stopped"), [(0, False, True), (50, False, False), (0, True, False)]
)
def test_on_unified_memory_a_loss_that_no_process_shows_is_ours_while_we_start(
    tmp_path, monkeypatch, others_gib, serving, stopped
):
    seconds, meminfo = iter(range(100)), tmp_path / "meminfo"
    launch = SimpleNamespace(
        control=SimpleNamespace(now=lambda: next(seconds)),
        tree=SimpleNamespace(processes=list),
        workload=SimpleNamespace(on_cpu=False),
        attempt=SimpleNamespace(verified=serving),
        scanner=Scanner("vllm"),
    )
    monkeypatch.setattr(host_memory, "MEMINFO", meminfo)
    guard = host_memory.HostMemory(launch, lambda message: None)

    def check(available_gib, anonymous_gib):
        meminfo.write_text(f"AnonPages: {anonymous_gib << 20} kB\n")
        monkeypatch.setattr(memory, "total_and_available", lambda: (120 * GIB, available_gib * GIB))
        return guard.check()

    assert check(60, 1) is None
    verdicts = [check(1, 1 + others_gib) is not None for _ in range(3)]
    assert verdicts == [False, False, stopped]
