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
_TIMED_AGAIN, _VOTES_TO_DECIDE = 5, 3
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

    def short_s(cut: tuple[str, str]) -> float:
        return min(cpu_s(*cut, _SHORT) for _ in range(2))

    # Each text starts like a match, repeats a part of it, and then spoils the match.
    cuts = {
        (text[:start], text[start:end])
        for text in map(_example, (pattern, _LATER_ALTERNATIVES.sub("", pattern)))
        for end in range(1, len(text) + 1)
        for start in (0, *range(max(end - 8, 0), end))
    }
    # One pause of the machine can make an easy text look hard, so the hardest are timed again.
    hardest = [cut for _, cut in sorted((cpu_s(*cut, _SHORT), cut) for cut in cuts)[-_TIMED_AGAIN:]]
    worst = max(hardest, key=short_s, default=("", "a"))

    # A shared core changes its speed twofold, so only searches that ran together are compared.
    votes: list[bool] = []
    while max(votes.count(True), votes.count(False)) < _VOTES_TO_DECIDE:
        before_s, long_s, after_s = short_s(worst), cpu_s(*worst, _LONG), short_s(worst)
        votes.append(long_s > _MAX_GROWTH * (before_s + after_s) / 2 + _CLOCK_NOISE_S)
    return votes[-1]


if __name__ == "__main__":
    signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    try:
        print(json.dumps(_is_too_slow(json.load(sys.stdin))))
    except KeyboardInterrupt:
        print("true")
