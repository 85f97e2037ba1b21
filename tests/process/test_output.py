"""The engine's output passes byte for byte, and no reader can block the supervisor."""

import os
import random
import re
import signal
import subprocess
import time

import pytest

from autolaunch.supervisor.backlog import Backlog
from harness import eventually
from toy_engine import Toy

BURST_BYTES = 12 << 20
BURST = f"for _ in range({BURST_BYTES >> 10}): os.write(1, b'x' * 1023 + b'\\n')\n"


def read_slowly(fd, pause_s):
    chunks = []
    while chunk := os.read(fd, 65536):
        chunks.append(chunk)
        time.sleep(pause_s)
    return b"".join(chunks)


def test_bytes_pass_unchanged_each_to_its_own_stream(tmp_path, start):
    noise = random.Random(0).randbytes(300_000) + b"\x1b[31m\r\nno newline"
    (tmp_path / "noise").write_bytes(noise)
    engine = Toy(
        tmp_path,
        f"""
sys.stdout.buffer.write(open({str(tmp_path / "noise")!r}, "rb").read())
os.write(2, b"bar 50%\\rbar 100%")
serve()""",
    )
    run = start(["--once", *engine.command])
    assert (run.wait(), run.out) == (0, noise)
    assert re.sub(rb"\n?autolaunch: .*\n", b"", run.err) == b"bar 50%\rbar 100%"
    assert b"%autolaunch" not in run.err


def test_last_line_is_not_lost_in_the_engines_buffer(tmp_path, start):
    engine = Toy(
        tmp_path,
        "print('RuntimeError: No CUDA GPUs are available', end='')\nos.kill(os.getpid(), 9)",
    )
    run = start(engine.command)
    assert (run.wait(), run.causes) == (69, ["no_device"])


def test_full_pipe_blocks_neither_the_engine_nor_our_stop(tmp_path, start):
    read_end, write_end = os.pipe()
    run = start(Toy(tmp_path, BURST + "serve()").command, stdout=write_end, stderr=write_end)
    run.ready()
    assert run.stop() == 0
    os.close(read_end), os.close(write_end)


def test_reader_that_left_is_no_error_and_the_loss_is_reported(tmp_path, start):
    run = start(["--once", *Toy(tmp_path, BURST + "serve()").command], stdout=subprocess.PIPE)
    run.process.stdout.close()
    assert run.wait() == 0
    assert f"dropped {BURST_BYTES:,} bytes" in run.said


def test_reader_that_comes_back_is_told_what_it_missed(tmp_path, start):
    run = start(Toy(tmp_path, BURST + "serve()").command, stdout=subprocess.PIPE)
    run.ready()
    os.set_blocking(run.process.stdout.fileno(), False)
    got = bytearray()
    lost = eventually(
        lambda: (
            got.extend(run.process.stdout.read() or b"") or re.search(r"dropped ([\d,]+)", run.said)
        )
    )
    got.extend(run.process.stdout.read() or b"")
    assert len(got) + int(lost[1].replace(",", "")) == BURST_BYTES
    run.process.stdout.close()


def test_burst_into_a_slow_non_blocking_reader_loses_nothing(tmp_path, start):
    read_end, write_end = os.pipe()
    os.set_blocking(write_end, False)
    run = start(["--once", *Toy(tmp_path, BURST + "serve()").command], stdout=write_end)
    os.close(write_end)
    assert len(read_slowly(read_end, 0.015)) == BURST_BYTES
    assert run.wait() == 0 and "dropped" not in run.said
    os.close(read_end)


def test_two_streams_into_one_slow_reader_keep_whole_lines(tmp_path, start):
    engine = Toy(
        tmp_path,
        """
for _ in range(200):
    os.write(1, b"o" * 9000 + b"\\n")
    os.write(2, b"e" * 7000 + b"\\n")
serve()""",
    )
    run = start(["--once", *engine.command], stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    lines = read_slowly(run.process.stdout.fileno(), 0.005).splitlines()
    run.process.stdout.close()
    assert sorted(line for line in lines if not line.startswith(b"autolaunch:")) == (
        [b"e" * 7000] * 200 + [b"o" * 9000] * 200
    )


def test_line_that_shows_the_death_is_quoted_despite_the_noise_after_it(tmp_path, start):
    engine = Toy(tmp_path, "print('EngineDeadError: it is gone')\nprint('leaked function\\n' * 50)")
    run = start(engine.command)
    assert run.wait() == 75 and "| EngineDeadError: it is gone" in run.said


FLOOD = """
def flood(fd, mib):
    for _ in range(mib):
        os.write(fd, b'INFO: "POST /v1/completions HTTP/1.1" 200 OK\\n' * 24_000)
def die(*_):
    flood(1, 8)
    {death}
    os._exit(1)
signal.signal(signal.SIGUSR1, die)
serve()"""
OOM = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB.\n"
TRACEBACK = f"EngineCore encountered a fatal error.\nTraceback (most recent call last):\n{OOM}"


@pytest.mark.parametrize(
    "death",
    [
        f"os.write(1, {OOM.encode()!r})",
        f"os.write(2, {OOM.encode()!r}), flood(1, 16)",
        f"os.write(1, {TRACEBACK.encode()!r}), flood(1, 16)",
    ],
    ids=["last", "on the other stream", "buried"],
)
def test_flood_while_serving_does_not_hide_the_cause_of_a_death(tmp_path, start, death):
    engine = Toy(tmp_path, FLOOD.format(death=death))
    run = start(["--max-restarts", "0", *engine.command], stdout=subprocess.DEVNULL)
    os.kill(run.ready()["pid"], signal.SIGUSR1)
    assert (run.wait(), run.causes) == (75, ["oom_serving"])


def test_backlog_is_bounded_and_keeps_the_latest_of_each_stream_in_order():
    backlog, block = Backlog(), b"x" * 65535 + b"\n"
    for stream, lines in [(2, b"first\n"), *[(1, block)] * 200, (2, b"last\n")]:
        assert not backlog.add(stream, lines)
    assert backlog.take() == [(2, b"first\n"), *[(1, block)] * 17, (2, b"last\n")]
    assert backlog.take() == []
