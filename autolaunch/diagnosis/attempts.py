"""Follows one source of a saved log from attempt to attempt, and reports each failure."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from autolaunch import profiles
from autolaunch.core.causes import CAUSES
from autolaunch.core.failure import Failure
from autolaunch.diagnosis import search, signs, tracebacks
from autolaunch.diagnosis.lines import is_warning
from autolaunch.diagnosis.scanner import LaunchState, Scanner
from autolaunch.diagnosis.search import Line
from autolaunch.diagnosis.sources import Piece

_EARLY_PHASES = (None, "config", "init")
_ANSWERED = 'HTTP/1.1" 200'
_FROM_THE_SYSTEM = ("systemd[", "kernel: ", "OOMKilled")
_TRACEBACK_BYTES = 32 << 10
_MAX_QUOTES = 16


class Found(NamedTuple):
    """This is one failed attempt."""

    failure: Failure
    line: int
    source: str | None
    version: str | None
    tentative: bool
    """The log shows only an error line, with no sign that a process ended."""


class _Sign(NamedTuple):
    text: str
    number: int
    cause: str = "unknown"


@dataclass
class _Signs:
    """These show that an attempt failed, where no rule of the engine's says so."""

    error: _Sign | None = None
    traceback: bytes = b""
    """This is the text from the start of the first traceback since the engine's last progress."""
    in_traceback: bool = False
    crash: _Sign | None = None
    exit: _Sign | None = None
    verdict: _Sign | None = None
    """This is the line in which autolaunch itself said that the attempt failed."""
    quotes: list[str] = field(default_factory=list)
    run_failed: bool = False
    exiting: bool = False
    """The engine's first process has begun to print a traceback."""
    exited: bool = False
    """That traceback is complete."""
    ended: bool = False
    """A service manager has reported the attempt's end, or announced a restart."""


class Attempts:
    def __init__(
        self,
        source: str | None,
        finder: search.Search,
        report: Callable[[Found], None],
    ) -> None:
        self.scanner = Scanner(finder)
        self.unresolved: Found | None = None
        """This is the last failure, unless a later attempt got as far as serving."""
        self._source, self._finder, self._report = source, finder, report
        self._signs = _Signs()

    def feed(self, piece: Piece) -> None:
        text = piece.text.replace(b"\r", b"\n")
        row = position = 0
        for line in self.scanner.lines(text):
            if self._signs.error and signs.shows_life(text[position : line.start]):
                self._forget_error()
            row, position = row + piece.text.count(b"\n", position, line.start), line.start
            quotes = line.sections.get("quotes", ())
            if "own" in line.sections and self._finder.client_quotes.isdisjoint(quotes):
                self._read_own(line, piece.numbers[row])
            elif not quotes:
                self._read(line, piece.numbers[row])
        if self._signs.error and signs.shows_life(text[position:]):
            self._forget_error()

    def end(self) -> None:
        """Report the last attempt, whose state stays in the scanner."""
        found, launch = self._found(), self.scanner.launch
        # A log that was cut in a traceback of the next start does not show that this one failed.
        failed = launch.candidates or launch.crash or self._signs.exit
        cut = self._signs.in_traceback and not failed and launch.phase in _EARLY_PHASES
        if not (self.unresolved and cut):
            self._conclude(found)

    def _conclude(self, found: Found | None) -> None:
        if found:
            self._report(found)
        if found or self.scanner.launch.phase == "serving":
            self.unresolved = found

    def _forget_error(self) -> None:
        self._signs.error, self._signs.traceback, self._signs.in_traceback = None, b"", False

    def _next_attempt(self) -> None:
        found = self._found()
        # Libraries log errors as they are imported, so an early one may belong to the next attempt.
        early = found and found.tentative and self.scanner.launch.phase in _EARLY_PHASES
        if not early:
            self._conclude(found)
        self._signs = _Signs(error=self._signs.error if early else None)
        self.scanner.launch = LaunchState()

    def _starts_attempt(self, line: Line) -> bool:
        launch, found, sections = self.scanner.launch, self._signs, line.sections
        failed = launch.candidates or launch.crash or found.exit or found.verdict
        if "launches" in sections:
            return bool(failed or launch.stopping or launch.phase not in _EARLY_PHASES)
        over = found.exited or found.exit or found.verdict
        if "first_lines" in sections:
            return bool(over or found.ended or launch.crash or launch.stopping)
        if "entry_points" in sections or "recoveries" in sections:
            return found.exited
        if "phases" in sections:
            phases = {rule.name for rule in sections["phases"]}
            # An engine that autolaunch has given up on may still answer while it is stopped.
            served = "ready" in phases or (_ANSWERED in line.text and not found.verdict)
            # A worker that outlives the first process may still log its progress.
            afresh = ("config" in phases and failed) or (found.exited and not launch.crash)
            recovered = "ready" in phases and self.scanner.doomed and not launch.crash
            return bool(found.ended or afresh or recovered or (served and over))
        # A restart that is announced and never happens must not hide the failure before it.
        if not found.ended or sections.keys() & {"exits", "service_exits", "wrappers"}:
            return False
        from_engine = line.raised or sections.keys() & {"causes", "frames", "crashes"}
        return bool(from_engine) and not any(words in line.text for words in _FROM_THE_SYSTEM)

    def _read(self, line: Line, number: int) -> None:
        if self._starts_attempt(line):
            self._next_attempt()
        launch, found, sections = self.scanner.launch, self._signs, line.sections
        phase = launch.phase
        counts = self.scanner.read(line, number)
        progressed = launch.phase != phase or launch.phase == "serving"
        if "recoveries" in sections or (
            "phases" in sections and progressed and launch.phase not in _EARLY_PHASES
        ):
            self._forget_error()
        found.exiting |= "entry_points" in sections and counts
        found.exited |= found.exiting and line.raised
        if launch.crash and not found.crash:
            found.crash = _Sign(line.text, number)
        if "restarts" in sections or "service_exits" in sections:
            found.ended = True
        if "service_exits" in sections or ("exits" in sections and counts and not line.raised):
            self._read_exit(line, number)
        elif line.raised or "errors" in sections or launch.stopping:
            self._read_error(line, number, counts)

    def _read_exit(self, line: Line, number: int) -> None:
        matched = [*line.sections.get("exits", ()), *line.sections.get("service_exits", ())]
        status = signs.captured(matched, line.text).get("status")
        cause, launch = signs.exit_cause(status), self.scanner.launch
        # A stop that takes too long ends with SIGKILL, and SGLang ends itself with it.
        stopped = launch.stopping and (cause == "host_oom" or status is None)
        if cause == "none":
            launch.stopping |= "service_exits" in line.sections
        elif not (stopped or line.warning):
            first = self._signs.exit
            # Kubernetes says CrashLoopBackOff before it gives the exit status, which says more.
            says_more = cause != "unknown" and "service_exits" in line.sections
            if first is None or (first.cause == "unknown" and says_more):
                self._signs.exit = _Sign(line.text, first.number if first else number, cause)

    def _read_error(self, line: Line, number: int, counts: bool) -> None:
        launch, found, text, raised = self.scanner.launch, self._signs, line.text, line.raised
        rejection = raised and launch.phase == "serving" and signs.rejects_a_request(text)
        if rejection or not counts or launch.stopping:
            if found.in_traceback and (raised or launch.stopping):
                self._forget_error()
        elif (raised or "errors" in line.sections) and not line.warning:
            found.error = found.error or _Sign(text, number)
            if not found.traceback and (raised or tracebacks.HEADER in text):
                found.traceback = line.block[line.start : line.start + _TRACEBACK_BYTES]
                found.in_traceback = True
            found.in_traceback &= not raised

    def _read_own(self, line: Line, number: int) -> None:
        matched = line.sections["own"]
        kind, said = matched[0].name, signs.captured(matched[:1], line.text)
        found = self._signs
        another_failure = found.verdict if kind == "attempt_failed" else found.run_failed
        if kind == "start" or (kind.endswith("_failed") and another_failure):
            self._next_attempt()
        found = self._signs
        match kind:
            case "attempt_failed" | "run_failed":
                cause = said.get("cause") or _cause_of_summary(said.get("summary", ""))
                first = found.verdict.number if found.verdict else number
                found.verdict = _Sign(line.text, first, cause if cause in CAUSES else "unknown")
                found.run_failed, found.quotes = kind == "run_failed", []
            case "quote" if len(found.quotes) < _MAX_QUOTES:
                found.quotes.append(said.get("quote", ""))
            case "serving":
                if found.verdict:
                    self._next_attempt()
                self._signs = _Signs()
                self.scanner.serving()
            case "stopping":
                self.scanner.launch.stopping = True

    def _found(self) -> Found | None:
        """Return the attempt's failure. A rule's cause outranks every other sign but our own."""
        launch, found = self.scanner.launch, self._signs
        killed = found.exit and found.exit.cause != "unknown"
        # An exception that a server logged may be old, and then does not explain a signal.
        old = launch.phase == "serving" and not found.crash and (killed or not found.error)
        failure, number = self.scanner.root_error(including_vague=not old) or (None, 0)
        if verdict := found.verdict:
            if failure is None or verdict.cause not in (failure.cause, "unknown"):
                failure, number = self._from_verdict(verdict), verdict.number
        elif failure is None:
            failure, number = self._from_signs()
        if failure is None:
            return None
        ended = found.verdict or found.crash or found.exit or found.traceback
        unexplained = not ended and failure.cause == "unknown"
        # A warning names the cause only if the engine gets no further.
        warned = not ended and is_warning(failure.lines[0])
        return Found(failure, number, self._source, launch.version, unexplained or warned)

    def _from_signs(self) -> tuple[Failure | None, int]:
        found, phase = self._signs, self.scanner.launch.phase
        shown = [sign for sign in (found.error, found.crash, found.exit) if sign]
        if not shown:
            return None, 0
        exception = tracebacks.first_exception(found.traceback.decode(errors="replace").split("\n"))
        # SGLang ends itself with SIGKILL after an error, so that signal then explains nothing.
        after_error = found.crash or (found.traceback and phase != "serving")
        if found.exit and found.exit.cause != "unknown" and not after_error:
            return Failure(found.exit.cause, (found.exit.text,), phase), found.exit.number
        raised = [self.scanner.launch.sign] if not exception else []
        quoted = [*exception, *(sign.text for sign in shown), *filter(None, raised)]
        telling = [text for text in quoted if not tracebacks.is_decoration(text)] or quoted
        return Failure("unknown", tuple(dict.fromkeys(telling)), phase), shown[0].number

    def _from_verdict(self, verdict: _Sign) -> Failure:
        """Scan the lines that autolaunch quoted, since their rule has advice and numbers."""
        scanner, quotes = Scanner(self._finder), self._signs.quotes
        scanner.feed(0, "\n".join([*quotes, ""]).encode())
        failure = scanner.failure()
        same = failure and (
            failure.cause == verdict.cause != "unknown"
            or (failure.cause.startswith("oom_") and verdict.cause.startswith("oom_"))
        )
        if failure and same:
            return replace(failure, cause=verdict.cause)
        return Failure(verdict.cause, (*quotes, verdict.text))


def _cause_of_summary(summary: str) -> str:
    """Return the cause that autolaunch describes in these words. It once said "KV pool"."""
    tables = [profiles.engine(name).data.get("summaries", {}) for name in profiles.engine_names()]
    tables.append({name: cause.summary for name, cause in CAUSES.items()})
    summary = summary.replace("KV pool", "KV cache")
    for name, words in (entry for table in tables for entry in table.items()):
        if summary.startswith(words.replace("KV pool", "KV cache")):
            return str(name)
    return "unknown"
