"""Turns chunks of output into whole lines, and removes their colour codes."""

import re

LONGEST_LINE_BYTES = 64 << 10
# A colour code may be raw, escaped by rsyslog or JSON, or damaged by pasting from a browser.
_COLOUR = re.compile(rb"\x1b\[[0-9;?]{0,40}[A-Za-z]")
_ESCAPED_COLOUR = re.compile(rb"(?:#033|\\u001b|\\x1b|\xef\xbf\xbd|ESC|\^\[)\[[0-9;]{0,40}m")
_WARNING = re.compile(r"\b(?:WARNING|INFO|DEBUG) \d\d-\d\d |\bWARNING:|[a-z]Warning: |\bW\d{4} ")
_ERROR = re.compile(r"\bERROR \d\d-\d\d ")
# Loggers, tracebacks and log collectors begin a line in one of these ways.
LINE_START = re.compile(
    r"""$ | \ \  | \ -\  | \ ?\d{1,4}:\  | [{](?:"|$)  # an indent, a list, a rank of Slurm's, JSON
    | \(\w[^()]{0,60}\ pid= | \[(?:\d\d|rank\d|[A-Z]\d{3}|pod/|Tensor)  # a process
    | (?:INFO|WARNING|ERROR|DEBUG|CRITICAL)[ :] | [A-Z]\d{4}\   # a level
    | \d{4}-\d\d-\d\d | \d{1,4}\.\d\d\.\d{3}\. | [A-Z][a-z]{2}\ [ \d]\d\ \d\d:  # a time
    | [a-z][\w.-]{0,100}\ {1,60}\|\  | autolaunch:\   # a service
    | [a-z]{2,20}_\w{1,60}:\  | srv\ \   # a function of llama.cpp
    | /\S{1,300}\.py:\d{1,6}:\   # a warning of Python's
    | Traceback\ \( | During\ handling | The\ above\ exception | Process\ \S{1,60}:$""",
    re.VERBOSE,
)


class LineBuffer:
    """Collects the bytes of one stream until they make whole lines."""

    def __init__(self) -> None:
        self._rest = b""

    def feed(self, data: bytes) -> bytes:
        """Return the lines that `data` completes. Empty data ends the stream.

        A carriage return ends a line too, since progress bars print nothing else.
        """
        ended = not data
        # NULs pad a log that was rotated by truncation.
        data = data.replace(b"\0", b"") + b"\n" * ended
        cut = data.rfind(b"\n")
        cut = max(cut, data.rfind(b"\r", cut + 1)) + 1
        whole = b""
        if cut:
            whole, self._rest = self._rest + data[:cut], b""
        self._rest += data[cut : cut + LONGEST_LINE_BYTES - len(self._rest)]
        return whole


def is_warning(line: str) -> bool:
    """Tell whether a logger marked the line as less than an error."""
    return bool(_WARNING.search(line)) and not _ERROR.search(line)


def plain(text: bytes) -> bytes:
    """Remove colour codes, and replace the no-break spaces that browsers paste."""
    if b"\xc2" in text:
        text = text.replace(b"\xc2\xa0", b" ")
    if b"\x1b" in text:
        text = _COLOUR.sub(b"", text)
    return _ESCAPED_COLOUR.sub(b"", text) if b"[0m" in text or b"[0;0m" in text else text
