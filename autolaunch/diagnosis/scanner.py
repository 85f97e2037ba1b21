"""Reads an engine's phase, measurements and earliest root error from its output, without I/O."""

import re
from dataclasses import dataclass, field, replace

from autolaunch.core.causes import CAUSES
from autolaunch.core.failure import Failure
from autolaunch.core.measurements import Measurements
from autolaunch.diagnosis import lines, measurements, search
from autolaunch.diagnosis.rules import Index, Rule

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
_NAME_END = re.compile(r"(?:Error|Exception|OutOfResources)(?:[(:]|$|\\n)")
# This matches an exception's name at the start of a message, after any logger's prefix.
_RAISED = re.compile(
    r"""(?:^|[\])|>]:?|"|\\n|\dZ(?:\ std(?:out|err)\ [FP])?|\d|^\S{1,80}:)\s{0,40}\ufeff?
    (?:[a-z_]\w{0,60}\.){0,9}\w{0,60}(?:Error|Exception|OutOfResources)(?:\([\w.]{1,60}\))?(?::|$|\\n)""",
    re.VERBOSE,
)
_WARNING = re.compile(r"\b(?:WARNING|INFO|DEBUG) \d\d-\d\d |\bWARNING:|[a-z]Warning: |\bW\d{4} ")
_ERROR = re.compile(r"\bERROR \d\d-\d\d ")
_QUOTED_SOURCE = re.compile(r'\braise \w|(?:^|[\])] )\s{2,40}f?"')
_DECORATION = re.compile(r"^$|\^\^$|Traceback \(most recent call last\):$")
_URL = re.compile(r"http(s?)://[^\s/,]{0,255}:([0-9]{1,5})\b")
_MAX_ANNOUNCED_PORTS = 256
_TAIL_BYTES = 16 << 10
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


@dataclass
class _Launch:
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
    ended: bool = False


class Scanner:
    """Follows one attempt or, with `several_launches`, the last attempt in a saved log."""

    def __init__(self, index: Index, several_launches: bool = False) -> None:
        self.launch = _Launch()
        self.progress = self.relaunches = 0
        self._index = index
        self._several = several_launches
        self._buffers: dict[int, lines.LineBuffer] = {}
        self._tail = b""
        self._offset = 0
        self._caught_end = -10
        self._in_caught = self._last_was_caught = False

    def feed(self, stream: int, data: bytes) -> None:
        """Scan the next bytes of a stream. Empty data ends the stream."""
        text = self._buffers.setdefault(stream, lines.LineBuffer()).feed(data)
        fresh = len(text) - text.count(b"\n") if text else len(data)
        for start, end, line, rules in search.matching(text, self._index):
            sections: dict[str, list[Rule]] = {}
            for rule in rules:
                sections.setdefault(rule.section, []).append(rule)
            if "repeats" in sections or "quotes" in sections:
                fresh -= end - start
            if "quotes" not in sections:
                self._read_state(line, sections)
                self._read_errors(line, sections, self._offset + start, self._offset + end)
        self._offset += len(text)
        self.progress += fresh
        self._tail = (self._tail + text[-_TAIL_BYTES:])[-_TAIL_BYTES:]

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
        for name in ("tried_bytes", "left_bytes", "gpu"):
            self.launch.measured.pop(name, None)

    def tail(self) -> tuple[str, ...]:
        text = self._tail.decode(errors="replace")
        kept = (line for line in text.split("\n") if not _DECORATION.search(line.rstrip()))
        return tuple(kept)[-_TAIL_LINES:]

    def failure(self) -> Failure | None:
        launch = self.launch
        # A server logs the errors of single requests too, and keeps running.
        vague_counts = launch.crash or launch.phase != "serving"
        candidates = [c for c in launch.candidates if vague_counts or c.rank < _VAGUE or c.rule]
        if not candidates:
            return Failure("unknown", self.tail(), launch.phase) if launch.crash else None
        best = min(candidates, key=lambda c: c.rank)
        if best.rule is None:
            return Failure("unknown", (best.line,), launch.phase)
        frame = best.frame or launch.frame
        phase = best.phase if best.phase == "serving" or frame is None else frame.name
        rule = best.rule
        if rule.name == "oom":
            # An engine that catches the allocator's error says more in the one that it raises.
            named = (c.rule for c in candidates if c.rule and c.rule.name.startswith("oom_"))
            rule = next(named, rule)
        # A traceback quotes the `raise` statement before it prints the message.
        said = (c for c in candidates if c.rule is best.rule and not _QUOTED_SOURCE.search(c.line))
        line = next(said, best).line
        return Failure(
            self._cause(rule, phase),
            (line,),
            phase,
            Measurements.of(launch.measured),
            rule.lever,
            rule.transient,
            rule.advice_for(line),
            rule.fixes_for(line),
        )

    def _cause(self, rule: Rule, phase: str | None) -> str:
        if rule.name != "oom":
            return rule.name
        if rule.host and phase != "kv_alloc" and "on_cpu" not in self.launch.measured:
            return "host_oom"
        return _OOM_BY_PHASE.get(phase or "", "oom_serving")

    def _read_state(self, line: str, sections: dict[str, list[Rule]]) -> None:
        if self._several:
            self._split_launches(sections)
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

    def _split_launches(self, sections: dict[str, list[Rule]]) -> None:
        launch = self.launch
        begun = launch.phase not in (None, "config", "init") or launch.candidates or launch.crash
        is_output = not sections.keys().isdisjoint(("causes", "phases", "frames", "crashes"))
        # A restart that is announced and never happens must not hide the failure before it.
        if ("launches" in sections and (begun or launch.stopping)) or (launch.ended and is_output):
            self.launch = _Launch()
            self.relaunches += 1
        elif "restarts" in sections:
            launch.ended = True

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

    def _read_errors(
        self, line: str, sections: dict[str, list[Rule]], start: int, end: int
    ) -> None:
        launch = self.launch
        raised = _is_raised(line)
        harmless = not sections.keys().isdisjoint(("harmless", "recoveries"))
        shows_death = "crashes" in sections or ("wrappers" in sections and raised)
        if shows_death and not _DECORATION.search(line):
            launch.sign = launch.sign or line
        if "crashes" in sections and not launch.stopping:
            launch.crash = launch.crash or line
            self._in_caught = False
        elif self._is_caught(line, "caught" in sections, raised, start, end) or harmless:
            return
        if not raised and "causes" not in sections:
            return
        warning = bool(_WARNING.search(line)) and not _ERROR.search(line)
        rules = [
            rule
            for rule in sections.get("causes", ())
            if (raised or not rule.raised) and (rule.warning or not warning)
        ]
        rule = min(rules, key=lambda rule: (rule.echo, rule.order), default=None)
        plain_error = raised and not warning and sections.keys().isdisjoint(("wrappers", "crashes"))
        rank = self._rank(rule, raised) if rule or plain_error else None
        if rank is not None and sum(c.rank == rank for c in launch.candidates) < _MAX_CANDIDATES:
            launch.candidates.append(
                _Candidate(rank, rule, line, raised, launch.phase, launch.frame)
            )

    def _rank(self, rule: Rule | None, raised: bool) -> int | None:
        """Return the error's rank, or None if it does not explain why the engine ended."""
        launch = self.launch
        if rule and not rule.echo:
            family = "memory" if rule.name == "oom" else CAUSES[rule.name].family
            certain = raised and family != "environment" and rule.name != "host_oom"
            return _CERTAIN if certain else _ROOT
        of_one_request = rule and rule.raised and launch.phase == "serving" and not launch.crash
        return None if launch.stopping or of_one_request else _VAGUE

    def _is_caught(self, line: str, caught: bool, raised: bool, start: int, end: int) -> bool:
        """Tell whether the line reports a caught error, or is in the traceback that follows one."""
        if "Traceback (most recent" in line:
            self._in_caught = caught or self._in_caught or start - self._caught_end <= 2
        elif "bove exception" in line:
            self._in_caught = self._last_was_caught
        if caught:
            self._caught_end = end
        in_caught = self._in_caught
        if raised:
            self._last_was_caught, self._in_caught = in_caught, False
        return caught or in_caught


def _is_raised(line: str) -> bool:
    """The full pattern is slow, so it is tried only on lines that hold an exception's name."""
    named = ("Error" in line or "Exception" in line or "OutOf" in line) and _NAME_END.search(line)
    return bool(named and _RAISED.search(line))
