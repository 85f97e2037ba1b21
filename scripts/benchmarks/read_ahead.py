"""Real vLLM and SGLang on a CPU: seconds to the first completion, raw and under autolaunch.

The cold disk is a fresh FUSE mount. Its speed is set so that the weights take as long to read as
the engine takes to begin loading them. Each start is bounded by prlimit, on loopback, and alone.
One pair of each kind takes about 5 minutes for each engine, on two cores.
"""

import argparse
import contextlib
import statistics
import sys
import time
from pathlib import Path

from huggingface_hub import snapshot_download

from benchmarks import slow_disk
from benchmarks.first_completion import START_S, started
from harness import complete
from real import engines

TARGETS = {"warm": 1.02, "cold": 0.7}
ENGINES = {
    "vllm": (
        engines.vllm,
        ("--kv-cache-memory-bytes", "256M", "--max-model-len", "2048"),
        b"Starting to load model",
    ),
    "sglang": (
        engines.sglang,
        ("--mem-fraction-static", engines.share(7.2), "--max-total-tokens", "8192"),
        b"Load weight begin",
    ),
}


def first_completion(engine, model, program):
    """Returns the seconds until the engine begins to load, and until a client has its answer."""
    command_for, flags, loading = ENGINES[engine]
    command = ["env", "HF_HUB_OFFLINE=1", *command_for(*flags, model=str(model))]
    url, imports_s = f"http://127.0.0.1:{command[command.index('--port') + 1]}", None
    with started(command, program) as run:
        while run.process.poll() is None and time.time() < run.began + START_S:
            if imports_s is None and loading in run.out + run.err:
                imports_s = time.time() - run.began
            with contextlib.suppress(OSError):
                complete(url, model=str(model))
                total_s = time.time() - run.began
                if any(launch["changes"] for launch in run.events("launch")):
                    sys.exit(f"autolaunch has changed the command:\n{run.said}")
                return imports_s, total_s
            time.sleep(0.1)
        sys.exit(f"{engine} did not start:\n{run.err.decode(errors='replace')[-3000:]}")


def pair(engine, model, bytes_per_s, raw_first):
    """Returns the raw command's seconds and autolaunch's. Without a speed, the cache is warm."""
    seconds = {}
    for name in ("raw", "ours") if raw_first else ("ours", "raw"):
        with contextlib.ExitStack() as stack:
            folder = model
            if bytes_per_s:
                folder, _ = stack.enter_context(slow_disk.mounted(model, bytes_per_s))
            program = engines.LIMIT if name == "raw" else engines.BOUNDED
            seconds[name] = first_completion(engine, folder, program)
    return seconds["raw"], seconds["ours"]


def main():
    parser = argparse.ArgumentParser(prog="scripts/bench read_ahead", description=__doc__)
    parser.add_argument("--pairs", type=int, default=1, help="pairs of starts of each kind")
    parser.add_argument("--engine", choices=ENGINES, action="append", help="default: both")
    parser.add_argument("--disk", choices=TARGETS, action="append", help="default: both")
    options = parser.parse_args()
    patterns = ["*.json", "*.txt", "model.safetensors"]
    model = Path(snapshot_download(engines.MODEL, allow_patterns=patterns))
    weights_bytes, missed = (model / "model.safetensors").stat().st_size, False
    print(f"{'':<24}{'raw':>8}{'autolaunch':>12}{'ratio':>8}{'target':>8}")
    for engine in options.engine or ENGINES:
        imports_s, _ = first_completion(engine, model, engines.BOUNDED)  # warms the page cache
        for disk in (disk for disk in TARGETS if disk in (options.disk or TARGETS)):
            bytes_per_s = weights_bytes / imports_s if disk == "cold" else None
            label = f"{engine}, {disk}" + (f", {bytes_per_s / 1e6:.1f} MB/s" if bytes_per_s else "")
            ratios = []
            for number in range(options.pairs):
                (imports_s, raw_s), (_, our_s) = pair(engine, model, bytes_per_s, number % 2 == 0)
                ratios.append(our_s / raw_s)
                figures = f"{raw_s:>8.1f}{our_s:>12.1f}{ratios[-1]:>8.3f}{TARGETS[disk]:>8}"
                print(f"{label:<24}{figures}", flush=True)
            if options.pairs > 1:
                print(f"{'  median':<44}{statistics.median(ratios):>8.3f}", flush=True)
            missed |= statistics.median(ratios) > TARGETS[disk]
    return missed


if __name__ == "__main__":
    sys.exit(main())
