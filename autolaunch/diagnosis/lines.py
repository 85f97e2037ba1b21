"""Turns chunks of output into whole lines, without their colour codes."""

import re

LONGEST_LINE_BYTES = 64 << 10
# A colour code may be raw, escaped by rsyslog or JSON, or damaged by pasting from a browser.
_COLOUR = re.compile(rb"\x1b\[[0-9;?]{0,40}[A-Za-z]")
_ESCAPED_COLOUR = re.compile(rb"(?:#033|\\u001b|\\x1b|\xef\xbf\xbd)\[[0-9;]{0,40}m")
_BREAKS = bytes.maketrans(b"\r", b"\n")


class LineBuffer:
    """Collects the bytes of one stream until they make whole lines."""

    def __init__(self) -> None:
        self._rest = b""

    def feed(self, data: bytes) -> bytes:
        """Return the lines that `data` completes. Empty data ends the stream."""
        ended = not data
        # NULs pad a log that was rotated by truncation.
        data = data.translate(_BREAKS, b"\0")
        whole, newline, rest = data.rpartition(b"\n")
        if newline or ended:
            whole, self._rest = self._rest + whole + b"\n", b""
        self._rest += rest[: LONGEST_LINE_BYTES - len(self._rest)]
        whole = whole.replace(b"\xc2\xa0", b" ")  # Browsers paste no-break spaces.
        if b"\x1b" in whole:
            whole = _COLOUR.sub(b"", whole)
        return _ESCAPED_COLOUR.sub(b"", whole) if b"[0m" in whole or b"[0;0m" in whole else whole
