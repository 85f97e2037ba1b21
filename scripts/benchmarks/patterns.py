"""Times every regular expression on the slowest text that a seeded search finds for it.

The texts repeat a part of something that the pattern matches, and then spoil the match. On four
times the text, linear is 4 times the CPU and quadratic 16. A quadratic pattern is the control.
"""

import math
import random
import re
import sys
import time

import patterns
from backtracking import _Graph

TRIAL, SHORT, LONG = 2 << 10, 16 << 10, 64 << 10
CONTROL = "a.*b"
MOST_GROWTH = 8


def examples(pattern, rng):
    """Random walks through the pattern."""
    for _ in range(6):
        node, text = _Graph(pattern).search.start.after[0], ""
        while node.after and len(text) < 80:
            text += rng.choice(sorted(node.takes)) if node.takes else ""
            node = rng.choice(node.after)
        yield text


def stretched(text, start, end, length):
    return text[:start] + text[start:end] * (length // (end - start)) + "\n\0"


def cpu_s(compiled, text, runs=1):
    times = []
    while len(times) < runs and sum(times) < 0.1:
        started = time.process_time()
        compiled.findall(text)
        times.append(time.process_time() - started)
    return max(min(times), 1e-6)


def worst(pattern):
    """The CPU seconds on the long text, and their ratio to those on the short one."""
    compiled = re.compile(pattern)
    cuts = [
        (text, start, end)
        for text in sorted(set(examples(pattern, random.Random(0))))
        for end in range(1, len(text) + 1)
        for start in sorted({0, end - 1})
    ]
    cuts.sort(key=lambda cut: cpu_s(compiled, stretched(*cut, TRIAL)))
    cut = max(cuts[-2:] or [("x", 0, 1)], key=lambda cut: cpu_s(compiled, stretched(*cut, SHORT)))
    short_s = long_s = math.inf
    for _ in range(3):  # a busy machine only ever adds time, so a steep result is tried again
        short_s = min(short_s, cpu_s(compiled, stretched(*cut, SHORT), 5))
        long_s = min(long_s, cpu_s(compiled, stretched(*cut, LONG), 5))
        if long_s < 6 * short_s:
            break
    return long_s, long_s / short_s


def main():
    rows = [(*worst(pattern), place) for pattern, place in patterns.everywhere().items()]
    control = (*worst(CONTROL), "the control")
    # Below this, the clock's noise is all that the ratio shows.
    steepest = max((row for row in rows if row[0] > 1e-4), key=lambda row: row[1])
    median = sorted(rows)[len(rows) // 2]
    print(f"{len(rows)} patterns; CPU ms on {LONG >> 10} KiB, and growth from {SHORT >> 10} KiB")
    shown = {"median": median, "slowest": max(rows), "steepest": steepest, "quadratic": control}
    for name, (long_s, growth, place) in shown.items():
        print(f"{name:<10}{1000 * long_s:10.2f}{growth:7.1f}  {place}")
    return int(not steepest[1] < MOST_GROWTH < control[1])


if __name__ == "__main__":
    sys.exit(main())
