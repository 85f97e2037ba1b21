"""Where a start's time goes, what counts as its progress, and how long it may take."""

import fcntl
import os
import pty
import re
import signal
import time

import pytest

import sim
from autolaunch.core.measurements import Measurements
from autolaunch.core.options import Options
from autolaunch.diagnosis.scanner import Scanner
from autolaunch.discovery.workload import read_command
from autolaunch.supervisor import compile_cache, timeline
from harness import eventually
from toy_engine import Toy


def progress_of(lines, served=False):
    """Returns whether each line but the first has counted as progress."""
    scanner, counted = Scanner("vllm"), []
    if served:
        scanner.serving()
    for line in lines:
        before = scanner.progress
        scanner.feed(1, f"{line}\n".encode())
        counted.append(scanner.progress != before)
    return counted[1:]


@pytest.mark.parametrize(
    "line",
    [
        "INFO 12-25 13:57:{n:02} [utils.py:1] Waiting for {n} local core engine proc(s) to start.",
        "2026/12/25 13:57:{n:02} Still waiting to acquire lock on /x.lock (elapsed: {n}.0 seconds)",
        "connection to 10.0.0.{n}:8000/v1 refused, request 9f{n:x}ab-{n:x}e7c",
        "Loading shards:  50% Completed | 2/4 [00:{n:02}<00:{n:02}, 1.{n}s/it]",
    ],
)
def test_line_that_repeats_with_other_numbers_is_no_progress(line):
    assert not any(progress_of([line.format(n=n) for n in range(8, 18)]))


@pytest.mark.parametrize(
    "line",
    [
        "Loading safetensors checkpoint shards: 1% Completed | {n}/163 [00:01<?, ?it/s]",
        "model.safetensors: {n}%|██▊   | 1.{n}G/4.9G [00:10<01:00, 50MB/s]",
        "Prefetching checkpoint files: {n}%",
        "Tuning kernel {n} of 40",
    ],
)
def test_bar_that_advances_is_progress_and_so_is_a_second_one(line):
    assert all(progress_of([line.format(n=n) for n in range(10)]))
    if "|" in line:
        assert all(progress_of([line.format(n=n) for n in (0, 9, 0, 1, 2)])[-2:])


def test_retries_that_begin_again_and_lines_that_alternate_are_no_progress():
    lines = [
        text for n in [1, 2, 3] * 3 for text in (f"Retrying in 2s [Retry {n}/3].", "timed out")
    ]
    assert not any(progress_of(lines)[5:])


def test_repeated_lines_of_a_server_at_work_still_count():
    assert all(progress_of([f"Decode batch, #token: {n}" for n in range(5)], served=True))


def test_engine_that_only_repeats_a_line_is_hung(tmp_path, start):
    toy = Toy(tmp_path, "for n in range(999): print(f'waiting for a peer, {n} s'); time.sleep(0.1)")
    run = start(["--stall-timeout", "1", "--max-attempts", "1", *toy.command])
    assert (run.wait(), run.causes) == (75, ["hang"])


def test_start_timeout_ends_a_start_that_makes_progress_and_tries_no_fix(rig, once):
    machine = rig(gpus=["H100"] * 2, faults=[sim.slow("init", 100)])
    run = once(machine, "-tp", "2", options=["--start-timeout", "3"])
    assert (run.code, run.causes) == (75, ["hang", "hang"])
    assert "not ready after 3 s, the --start-timeout" in run.said and "NCCL" not in run.said


def test_hang_timeout_restarts_a_frozen_server_and_spares_a_slow_start(tmp_path, start):
    toy = Toy(tmp_path, "time.sleep(3); serve()")
    run = start(["--hang-timeout", "1", *toy.command])
    assert run.ready()["attempt"] == 1 and not run.causes
    os.kill(toy.notes()[0], signal.SIGSTOP)
    assert run.wait_for("failure")["cause"] == "hang"


@pytest.fixture
def locked(tmp_path, start):
    """Starts an engine whose download lock this process holds."""
    lock = tmp_path / "hub/.locks/models--toy/etag.lock"
    lock.parent.mkdir(parents=True)
    toy = Toy(tmp_path, f"import fcntl; fcntl.flock(open({str(lock)!r}), fcntl.LOCK_EX); serve()")
    options = ["--once", "--stall-timeout", "3", "--max-attempts", "1"]
    with lock.open("w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        run = start([*options, *toy.command], {**os.environ, "HF_HUB_CACHE": str(tmp_path / "hub")})
        yield run, file


def test_held_download_lock_is_named(locked):
    run, lock = locked
    assert (run.wait(), run.causes) == (75, ["hang"])
    named = rf"pid {os.getpid()} \(.*\) holds the download lock {lock.name}"
    assert re.search(named, run.events("warning")[-1]["message"])
    assert re.search(named, run.events("gave_up")[0]["evidence"][-1])


def test_wait_for_a_download_that_goes_on_is_no_hang(locked, tmp_path):
    run, lock = locked
    (blobs := tmp_path / "hub/models--toy/blobs").mkdir(parents=True)
    run.wait_for("launch")
    for size in range(60):
        (blobs / "etag.incomplete").write_bytes(bytes(size))
        time.sleep(0.1)
    fcntl.flock(lock, fcntl.LOCK_UN)
    assert (run.wait(), run.causes) == (0, []) and "download" in run.ready()["stages_s"]


def test_engines_own_lock_is_not_named(tmp_path, start):
    lock = tmp_path / ".locks/models--toy/etag.lock"
    lock.parent.mkdir(parents=True)
    body = (
        f"import fcntl; fcntl.flock(f := open({str(lock)!r}, 'w'), fcntl.LOCK_EX); time.sleep(99)"
    )
    options = ["--stall-timeout", "2", "--max-attempts", "1"]
    run = start(
        [*options, *Toy(tmp_path, body).command], {**os.environ, "HF_HUB_CACHE": str(tmp_path)}
    )
    assert run.wait() == 75 and "download lock" not in run.said


def test_each_stage_is_named_in_the_line_and_the_event(tmp_path, start):
    body = f"""
with open({str(tmp_path / "blob.incomplete")!r}, "w"):
    time.sleep(3)
for line in ("Starting to load model", "Dynamo bytecode transform time", "Capturing CUDA graph"):
    print(line)
    time.sleep(1)
print("Application startup complete")
Handler.do_POST = lambda self: (time.sleep(0.5), self.do_GET())
serve()
"""
    run = start(["--once", *Toy(tmp_path, body).command])
    stages = [name for name in run.ready()["stages_s"] if name != "warm_up"]
    assert stages == ["download", "imports", "weights", "compile", "graphs", "probe"]
    assert run.wait() == 0 and re.search(r"the start took [\d.]+ s: download [\d.]+ s, ", run.said)


def test_logged_compile_time_is_taken_out_of_the_warm_up_and_hidden_phases_are_not_guessed():
    line, scanner = timeline.Timeline(0), Scanner("vllm")
    for now, stage in [(30, "weights"), (40, "warm_up"), (50, "compile"), (70, "probe")]:
        line.advance(now, stage)
    scanner.feed(1, b"INFO [monitor.py:53] torch.compile took 27.50 s in total\n")
    totals = line.totals_s(Measurements.of(scanner.launch.measured), saw_phases=True)
    assert totals == {"imports": 30, "weights": 10, "compile": 27.5, "warm_up": 2.5}
    hidden = timeline.Timeline(0)
    hidden.advance(50, "probe")
    assert hidden.totals_s(Measurements(), saw_phases=False) == {"other": 50}


def test_quiet_stage_shows_on_a_terminal_against_last_time(tmp_path, start):
    (go := tmp_path / "go").touch()
    wait = f"while not os.path.exists({str(go)!r}): time.sleep(0.02)"
    toy = Toy(tmp_path, f"print('Starting to load model'); time.sleep(1)\n{wait}\nserve()")
    first = start(["--once", *toy.command])
    assert first.wait() == 0 and b"so far" not in first.err
    go.unlink()
    screen, terminal = pty.openpty()
    env = {**os.environ, "TERM": "xterm"}
    run, shown = start(["--once", *toy.command], env, stdout=terminal, stderr=terminal), bytearray()

    def shows(pattern):
        shown.extend(os.read(screen, 4096))
        return re.search(pattern, shown)

    eventually(lambda: shows(rb"autolaunch: weights: \d+ s so far, against \d+ s last time\r"))
    go.touch()
    eventually(lambda: shows(rb"\x1b\[K\r?autolaunch: the start took"))
    assert run.wait() == 0
    os.close(screen)
    os.close(terminal)


@pytest.mark.parametrize(
    ("mount", "stages_s", "age_s", "said"),
    [
        ("/ / rw - overlay", {"compile": 48}, 0, "took 48 s of this start, and its cache is lost"),
        ("/ / rw - overlay", {"graphs": 30, "warm_up": 5}, 0, "up to 35 s"),
        ("/pods/kubernetes.io~empty-dir/c {cache} rw - ext4", {"compile": 48}, 0, "with this pod"),
        ("/volumes/v/_data {cache} rw - ext4", {"compile": 48}, 0, None),
        ("/ / rw - ext4", {"compile": 48}, 0, None),
        ("/ / rw - overlay", {"compile": 2}, 0, None),
        ("/ / rw - overlay", {"compile": 48}, 3600, None),
    ],
)
def test_lost_compile_cache_is_named_with_its_cost(
    tmp_path, monkeypatch, mount, stages_s, age_s, said
):
    (cache := tmp_path / "my cache/vllm").mkdir(parents=True)
    (cache / "kernel.so").touch()
    os.utime(cache / "kernel.so", (0, time.time() - age_s))
    mount = mount.format(cache=str(cache.parent).replace(" ", "\\040"))
    (tmp_path / "mounts").write_text(f"1 0 0:1 / / rw - overlay x rw\n2 1 0:2 {mount} x rw\n")
    monkeypatch.setattr(compile_cache, "MOUNTS", tmp_path / "mounts")
    workload = read_command(
        ["vllm", "serve", "m"], {"XDG_CACHE_HOME": str(cache.parent)}, Options()
    )
    advice = compile_cache.advice(workload, stages_s, time.time() - 60)
    assert (said in advice and f"-v 'vllm-cache:{cache}'" in advice) if said else advice is None
