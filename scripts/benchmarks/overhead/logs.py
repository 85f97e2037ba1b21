"""Logs of any size, in the engines' own words."""

import itertools
import random
import re

from harness import ROOT

_PREFIX = "\x1b[1;36m(APIServer pid=812)\x1b[0;0m "
_STARTS_A_LAUNCH = re.compile(rb"server.version|non-default args|LLM engine|server_args=|usage: ")


def crash_loop(size_bytes):
    """The real engines' captured launches, most of them failed, one after the other."""
    captures = b"".join(
        path.read_bytes() for path in sorted(ROOT.glob("tests/diagnosis/logs/*.log"))
    )
    return captures * max(1, round(size_bytes / len(captures)))


def tracebacks(size_bytes):
    """The worst case: as dense with errors, but all in one launch, so none can be passed over."""
    lines = crash_loop(1).splitlines(keepends=True)
    block = b"".join(line for line in lines if not _STARTS_A_LAUNCH.search(line))
    return block * round(size_bytes / len(block))


def serving(size_bytes, prompts=False):
    """vLLM's access log and statistics; with `prompts`, as under --enable-log-requests."""
    rng, lines, total = random.Random(0), [], 0
    words = ["".join(rng.choices("etaoinshrdlucmfw", k=rng.randint(2, 9))) for _ in range(20_000)]
    weights = list(itertools.accumulate(1 / rank for rank in range(1, len(words) + 1)))  # Zipf
    while total < size_bytes:
        stamp = f"INFO 12-25 {rng.randrange(24):02}:{rng.randrange(60):02}:{rng.randrange(60):02}"
        asked = rng.choices(["POST /v1/chat/completions", "GET /health"], [9, 1])[0]
        said = [f'INFO:     10.0.3.{rng.randrange(256)}:{rng.randrange(32768, 61000)} - "{asked}']
        said[0] += ' HTTP/1.1" 200 OK'
        if prompts:
            name = f"chatcmpl-{rng.getrandbits(128):032x}"
            prompt = " ".join(rng.choices(words, cum_weights=weights, k=rng.randint(10, 200)))
            said += [
                f"{stamp} [logger.py:47] Received request {name}: prompt: {prompt!r}",
                f"{stamp} [async_llm.py:344] Added request {name}.",
            ]
        if rng.random() < 0.01:
            said.append(
                f"{stamp} [loggers.py:236] Engine 000: Avg prompt throughput: "
                f"{rng.uniform(1, 9000):.1f} tokens/s, Avg generation throughput: "
                f"{rng.uniform(1, 900):.1f} tokens/s, Running: {rng.randrange(99)} reqs"
            )
        lines += [f"{_PREFIX}{line}\n" for line in said]
        total += sum(map(len, lines[-len(said) :]))
    return "".join(lines).encode()
