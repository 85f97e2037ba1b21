"""Reads an engine's phase, measurements and earliest root error from its output, without I/O."""

import functools
import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from autolaunch import profiles
from autolaunch.core.causes import CAUSES
from autolaunch.core.failure import Failure
from autolaunch.core.measurements import Measurements
from autolaunch.diagnosis import lines, measurements, search, tracebacks
from autolaunch.diagnosis.novelty import Novelty
from autolaunch.diagnosis.rules import Rule, index
from autolaunch.diagnosis.search import Line

_OOM_BY_PHASE = {
    "config": "free_memory_short",
    "init": "free_memory_short",
    "weights": "oom_weights",
    "compile": "oom_profile",
    "profile": "oom_profile",
    "warmup": "oom_profile",
    "kv_alloc": "oom_kv_alloc",
    "graph_trial": "oom_graph",
    "graph": "oom_graph",
}
_QUOTED_SOURCE = re.compile(r'\braise \w|(?:^|[\])] )\s{2,40}f?"')
_URL = re.compile(r"http(s?)://[^\s/,]{0,255}:([0-9]{1,5})\b")
_MAX_ANNOUNCED_PORTS = 256
_TAIL_BYTES = 64 << 10
_CONTEXT_BYTES = 8 << 10
_TAIL_LINES = 8
_MAX_CANDIDATES = 64

# The error with the lowest rank is the cause. Within a rank, the earliest error is.
_CERTAIN, _ROOT, _VAGUE = range(3)


@dataclass
class _Candidate:
    rank: int
    rule: Rule | None
    line: str
    raised: bool
    phase: str | None
    frame: Rule | None
    number: int
    description: tuple[str, ...]
    """For an error that no rule knows, this has the whole message and the place that raised it."""


@dataclass
class LaunchState:
    phase: str | None = None
    version: str | None = None
    measured: dict[str, float] = field(default_factory=dict)
    candidates: list[_Candidate] = field(default_factory=list)
    frame: Rule | None = None
    crash: str | None = None
    sign: str | None = None
    """This is the first line that showed a crash. Messages at exit may push it out of the tail."""
    preemptions: int = 0
    holds: int = 0
    """This counts the lines in which the engine says that it delays a request on purpose."""
    announced: dict[int, bool] = field(default_factory=dict)
    """This maps each HTTP port that the engine has logged to whether it uses TLS."""
    stopping: bool = False


class Scanner:
    """Follows the output of one attempt."""

    def __init__(self, rules: search.Search | str) -> None:
        """With an engine's name, its rules are loaded at the first output, while it starts."""
        self.launch = LaunchState()
        self.progress = 0
        self._novelty, self._has_served = Novelty(), False
        self._rules = rules
        self._buffers: dict[int, lines.LineBuffer] = {}
        self._tail = b""
        self._offset = 0
        self._caught_end = -10
        self._in_caught = self._last_was_caught = False

    @functools.cached_property
    def _search(self) -> search.Search:
        return search.Search(index(self._rules)) if isinstance(self._rules, str) else self._rules

    @property
    def _noise(self) -> list[str]:
        return list(profiles.read("logs")["noise"])

    def feed(self, stream: int, data: bytes) -> None:
        """Scan the next bytes of a stream. Empty data ends the stream."""
        whole = self._buffers.setdefault(stream, lines.LineBuffer()).feed(data)
        text = lines.plain(whole.replace(b"\r", b"\n"))
        fresh = len(text) - text.count(b"\n") if text else len(data)
        for line in self.lines(text):
            if "repeats" in line.sections or "quotes" in line.sections:
                fresh -= line.end - line.start
            if "quotes" not in line.sections:
                self.read(line)
        # While a server works, lines that differ only in their numbers do report that work.
        if self._has_served or not text or self._novelty.is_new(text):
            self.progress += fresh

    def lines(self, text: bytes) -> Iterator[Line]:
        """Yield the lines that are worth reading, and then add the text to the tail."""
        yield from self._search.matching(text)
        self._offset += len(text)
        self._tail = (self._tail + text[-_TAIL_BYTES:])[-_TAIL_BYTES:]

    def read(self, line: Line, number: int = 0) -> bool:
        """Take in a line. Return False if it is harmless, or part of an error that was caught."""
        self._read_state(line.text, line.sections)
        return self._read_errors(line, number)

    def end(self) -> None:
        """Scan the last line of each stream, even if no newline follows it."""
        for stream in self._buffers:
            self.feed(stream, b"")

    @property
    def doomed(self) -> bool:
        """The engine has logged an error from which it does not recover."""
        launch = self.launch
        return bool(launch.crash) or any(c.rank == _CERTAIN for c in launch.candidates)

    @property
    def suspect(self) -> bool:
        """The engine has raised a known error, but may have caught it."""
        return any(c.rank == _ROOT and c.raised for c in self.launch.candidates)

    def serving(self) -> None:
        """Record that the server has just answered, so that no earlier error was fatal."""
        self.launch = replace(self.launch, phase="serving", candidates=[], crash=None, frame=None)
        self.launch.stopping, self.launch.sign = False, None
        self._has_served = True
        for name in ("tried_bytes", "left_bytes", "gpu"):
            self.launch.measured.pop(name, None)

    def tail(self) -> tuple[str, ...]:
        """Return the last lines, without those that every process prints as it exits."""
        return tuple(self._rows(self._tail))[-_TAIL_LINES:]

    def failure(self) -> Failure | None:
        launch = self.launch
        # A server logs the errors of single requests too, and keeps running.
        found = self.root_error(including_vague=bool(launch.crash) or launch.phase != "serving")
        if found or not launch.crash:
            return found[0] if found else None
        since_crash = self._tail[max(0, self._tail.find(launch.crash.encode())) :]
        exception = tracebacks.first_exception(self._rows(since_crash))
        return Failure("unknown", tuple(dict.fromkeys(exception + self.tail())), launch.phase)

    def root_error(self, including_vague: bool) -> tuple[Failure, int] | None:
        """Return the failure that the earliest error of the best rank shows, and its line."""
        launch = self.launch
        candidates = [c for c in launch.candidates if including_vague or c.rank < _VAGUE or c.rule]
        if not candidates:
            return None
        best = min(candidates, key=lambda c: c.rank)
        if best.rule is None:
            return Failure("unknown", best.description, launch.phase), best.number
        frame = best.frame or launch.frame
        phase = best.phase if best.phase == "serving" or frame is None else frame.name
        rule = best.rule
        if rule.name == "oom":
            # An engine that catches the allocator's error says more in the one that it raises.
            named = (c.rule for c in candidates if c.rule and c.rule.name.startswith("oom_"))
            rule = next(named, rule)
        # A traceback quotes the `raise` statement before it prints the message.
        said = (c for c in candidates if c.rule is best.rule and not _QUOTED_SOURCE.search(c.line))
        best = next(said, best)
        failure = Failure(
            self._cause(rule, phase),
            best.description,
            phase,
            Measurements.of(launch.measured),
            rule.lever,
            rule.transient,
            rule.advice_for(best.line),
            rule.fixes_for(best.line),
        )
        return failure, best.number

    def _rows(self, text: bytes) -> list[str]:
        rows = text.decode(errors="replace").split("\n")
        return list(tracebacks.without_noise(rows, self._noise))

    def _cause(self, rule: Rule, phase: str | None) -> str:
        if rule.name != "oom":
            return rule.name
        if rule.host and phase != "kv_alloc" and "on_cpu" not in self.launch.measured:
            return "host_oom"
        return _OOM_BY_PHASE.get(phase or "", "oom_serving")

    def _read_state(self, line: str, sections: dict[str, list[Rule]]) -> None:
        launch = self.launch
        for rule in sections.get("measurements", ()):
            assert rule.match
            measurements.merge(launch.measured, measurements.read(rule.match, line))
            if "<version>" in rule.match and (match := re.search(rule.match, line)):
                launch.version = match["version"]
        for rule in sections.get("phases", ()):
            self._enter(rule.name)
        if "frames" in sections and not self._in_caught:
            frames = [*sections["frames"], *filter(None, [launch.frame])]
            launch.frame = min(frames, key=lambda rule: (rule.name == "serving", rule.order))
        launch.preemptions += "preemptions" in sections
        launch.holds += "holds" in sections
        if "addresses" in sections and len(launch.announced) < _MAX_ANNOUNCED_PORTS:
            for secure, port in _URL.findall(line)[:_MAX_ANNOUNCED_PORTS]:
                launch.announced[int(port)] = bool(secure)
        if "recoveries" in sections and not self.doomed:
            launch.candidates.clear()
        if "shutdowns" in sections and not launch.crash:
            launch.stopping = True

    def _enter(self, phase: str) -> None:
        launch = self.launch
        if phase == "ready":
            phase = "serving"
            if not launch.crash:
                launch.candidates.clear()
        if phase != launch.phase and launch.phase == "serving":
            return
        if not self.doomed and (phase != launch.phase or phase == "serving"):
            launch.candidates.clear()
            launch.frame = None
        launch.phase = phase

    def _read_errors(self, found: Line, number: int) -> bool:
        launch, line, sections = self.launch, found.text, found.sections
        raised = found.raised
        harmless = "harmless" in sections or "recoveries" in sections
        shows_death = "crashes" in sections or ("wrappers" in sections and raised)
        if shows_death and not tracebacks.is_decoration(line):
            launch.sign = launch.sign or line
        if "crashes" in sections and not launch.stopping:
            launch.crash = launch.crash or line
            self._in_caught = False
        elif self._is_caught(found, raised) or harmless:
            return False
        if not raised and "causes" not in sections:
            return True
        warning = found.warning
        rules = [
            rule
            for rule in sections.get("causes", ())
            if (raised or not rule.raised) and (rule.warning or not warning)
        ]
        rule = min(rules, key=lambda rule: (rule.echo, rule.order), default=None)
        plain_error = raised and not warning and sections.keys().isdisjoint(("wrappers", "crashes"))
        rank = self._rank(rule, raised) if rule or plain_error else None
        if rank is not None and sum(c.rank == rank for c in launch.candidates) < _MAX_CANDIDATES:
            # Only the earliest of the vague errors can become the evidence.
            is_vague = rule is None or (rule.echo and raised)
            first = is_vague and not any(c.rank == rank for c in launch.candidates)
            description = self._describe(found) if first else (line,)
            launch.candidates.append(
                _Candidate(
                    rank, rule, line, raised, launch.phase, launch.frame, number, description
                )
            )
        return True

    def _describe(self, line: Line) -> tuple[str, ...]:
        before = line.block[max(0, line.start - _CONTEXT_BYTES) : line.start]
        before = (self._tail[-_CONTEXT_BYTES:] + before)[-_CONTEXT_BYTES:]
        after = line.block[line.end + 1 : line.end + _CONTEXT_BYTES].decode(errors="replace")
        noise = self._noise
        message = itertools.takewhile(
            lambda row: not any(words in row for words in noise), after.split("\n")
        )
        return tracebacks.describe(before.decode(errors="replace").split("\n"), line.text, message)

    def _rank(self, rule: Rule | None, raised: bool) -> int | None:
        """Return the error's rank, or None if it does not explain why the engine ended."""
        launch = self.launch
        if rule and not rule.echo:
            family = "memory" if rule.name == "oom" else CAUSES[rule.name].family
            certain = raised and family != "environment" and rule.name != "host_oom"
            return _CERTAIN if certain else _ROOT
        of_one_request = rule and rule.raised and launch.phase == "serving" and not launch.crash
        return None if launch.stopping or of_one_request else _VAGUE

    def _is_caught(self, line: Line, raised: bool) -> bool:
        """Tell whether the line reports a caught error, or is in the traceback that follows one."""
        caught = "caught" in line.sections
        if tracebacks.HEADER in line.text:
            follows = self._offset + line.start - self._caught_end <= 2
            self._in_caught = caught or self._in_caught or follows
        elif tracebacks.CHAINED in line.text:
            self._in_caught = self._last_was_caught
        if caught:
            self._caught_end = self._offset + line.end
        in_caught = self._in_caught
        if raised:
            self._last_was_caught, self._in_caught = in_caught, False
        return caught or in_caught
