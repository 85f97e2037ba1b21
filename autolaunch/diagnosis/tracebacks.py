"""Reads Python tracebacks: which exception was raised, with what message, and where."""

import itertools
import re
from collections.abc import Iterable, Iterator, Sequence

from autolaunch.diagnosis.lines import LINE_START

HEADER = "Traceback (most recent"
CHAINED = "bove exception"
_NAME_END = re.compile(r"(?:Error|Exception|OutOfResources)(?:[(:]|$|\\n)")
# This matches an exception's name at the start of a message, after any logger's prefix.
_RAISED = re.compile(
    r"""(?:^|[\])|>]:?|"|\\n|\dZ(?:\ std(?:out|err)\ [FP])?|\d|^\S{1,80}:)\s{0,40}\ufeff?
    (?P<name>(?:[a-z_]\w{0,60}\.){0,9}\w{0,60}(?:Error|Exception|OutOfResources))
    (?:\([\w.]{1,60}\))?(?::|$|\\n)""",
    re.VERBOSE,
)
_NAME = re.compile(r"[A-Za-z_][\w.]{0,200}(?::|$)")
_FRAME = re.compile(r'  File "(?P<path>[^"]{1,500})", line (?P<line>\d+)(?P<function>, in \S+)?')
_PACKAGE = re.compile(r"^.{0,500}(?:-packages/|/(?=(?:vllm|sglang|tensorrt_llm)/))(\w{1,80})(\S*)")
_PROCESS = re.compile(r"\bpid=\d+|\[rank\d{1,6}\]")
_DECORATION = re.compile(r"^$|\^\^$|\.py:\d{1,6}\]$|Traceback \(most recent call last\):$")
_DIGITS = str.maketrans("", "", "0123456789")
_MESSAGE_LINES = 3
# Python prints a frame's statement between the frame and the exception, on at most this many lines.
_STATEMENT_LINES = 12


def is_raised(line: str) -> bool:
    """The full pattern is slow, so it is tried only on lines that hold an exception's name."""
    named = ("Error" in line or "Exception" in line or "OutOf" in line) and _NAME_END.search(line)
    return bool(named and _RAISED.search(line))


def is_decoration(line: str) -> bool:
    return bool(_DECORATION.search(line.rstrip()))


def describe(before: Sequence[str], line: str, after: Iterable[str]) -> tuple[str, ...]:
    """Return an exception's line, the rest of its message, and the place that raised it."""
    raised = _RAISED.search(line)
    return _described(before, line, after, raised.start("name") if raised else 0)


def first_exception(rows: Sequence[str]) -> tuple[str, ...]:
    """Describe the exception that ends the first traceback, whatever its class is called."""
    column, process = None, None
    for at, row in enumerate(rows):
        if process not in (None, _process(row)):
            continue
        if frame := _FRAME.search(row):
            column, process = frame.start(), _process(row)
        elif column is not None and _NAME.match(row, column) and not row[:column][-1:].isalnum():
            return _described(rows[:at], row, rows[at + 1 :], column)
    return ()


def without_noise(rows: Iterable[str], noise: Sequence[str]) -> Iterator[str]:
    """Leave out decoration, the messages at exit, and the tracebacks that Python itself ignores."""
    ignored = False
    for row in rows:
        ignored = ignored or "Exception ignored " in row
        if not (ignored or is_decoration(row) or any(words in row for words in noise)):
            yield row
        ignored = ignored and not is_raised(row)


def _described(
    before: Sequence[str], line: str, after: Iterable[str], column: int
) -> tuple[str, ...]:
    process, prefix = _process(line), line[:column].translate(_DIGITS)

    def continues_message(row: str) -> bool:
        text = row[column:].strip()
        same_logger = row[:column].translate(_DIGITS) == prefix
        return same_logger and not (LINE_START.match(text) or is_raised(row) or "Warning: " in row)

    message = itertools.takewhile(continues_message, itertools.islice(after, _MESSAGE_LINES))
    own = (row for row in reversed(before) if row and _process(row) == process)
    for row in itertools.islice(own, _STATEMENT_LINES):
        if frame := _FRAME.search(row):
            return (line, *message, _origin(line[column:].partition(":")[0], frame))
        if HEADER in row or is_raised(row):
            break
    return (line, *message)


def _origin(name: str, frame: re.Match[str]) -> str:
    place = frame["path"]
    if package := _PACKAGE.match(place):
        place = f"the package {package[1]}, {package[1]}{package[2]}"
    return f"{name} was raised in {place}, line {frame['line']}{frame['function'] or ''}"


def _process(row: str) -> list[str]:
    """Return what tells this row's process from the others that write to the same log."""
    return _PROCESS.findall(row, 0, 200)
