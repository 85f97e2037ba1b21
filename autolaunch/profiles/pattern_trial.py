"""Times a user's regular expression on text that is built to make it backtrack.

Another thread cannot interrupt a search, so this runs as a script in a child process. It reads the
pattern as JSON, and prints `true` if the pattern is too slow.
"""

import json
import re
import signal
import string
import sys
import time

_CPU_LIMIT_S = 3
_SHORT, _LONG = 512, 2048
# On four times the text, a quadratic search takes 16 times as long, and a cubic one 64 times.
_MAX_GROWTH = 32
_CLOCK_NOISE_S = 0.001
# An atom matches one character, and may have a count. The rest of the syntax is skipped.
_TOKEN = re.compile(
    r"\(\?(?:P<\w{1,99}>|[a-z-]{0,9}[:)]|<?[=!>])|[()*+?^$|]|\\[0-9xuUN]|\{[0-9,]{1,20}\}"
    r"|(?P<atom>\\.|\[\^?\]?(?:\\.|[^\\\]]){0,500}\]|.)(?:\{(?P<count>[0-9]{1,2})[0-9,]{0,9}\})?"
)
_LATER_ALTERNATIVES = re.compile(r"(?<!\\)\|[^()]{0,500}")


def _example(pattern: str) -> str:
    """Returns text that resembles a match of the pattern."""
    text = ""
    for atom, count in _TOKEN.findall(pattern):
        matching = re.findall(atom, string.printable + pattern) or [""]
        text += matching[0] * max(int(count or 1), 1)
    return text


def _is_too_slow(pattern: str) -> bool:
    compiled = re.compile(pattern)

    def cpu_s(prefix: str, repeated: str, length: int) -> float:
        text = prefix + repeated * (length // len(repeated) + 1) + "\n\0"
        signal.setitimer(signal.ITIMER_VIRTUAL, _CPU_LIMIT_S)
        started = time.thread_time()  # the timer makes process_time coarse
        compiled.search(text)
        return time.thread_time() - started

    # Each text starts like a match, repeats a part of it, and then spoils the match.
    cuts = {
        (text[:start], text[start:end])
        for text in map(_example, (pattern, _LATER_ALTERNATIVES.sub("", pattern)))
        for end in range(1, len(text) + 1)
        for start in (0, *range(max(end - 8, 0), end))
    }
    _, worst = max(((cpu_s(*cut, _SHORT), cut) for cut in cuts), default=(0, ("", "a")))
    # A busy machine only ever slows a search down, so the least of three times is the true one.
    short_s, long_s = (min(cpu_s(*worst, length) for _ in range(3)) for length in (_SHORT, _LONG))
    return long_s > _MAX_GROWTH * short_s + _CLOCK_NOISE_S


if __name__ == "__main__":
    signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    try:
        print(json.dumps(_is_too_slow(json.load(sys.stdin))))
    except KeyboardInterrupt:
        print("true")
