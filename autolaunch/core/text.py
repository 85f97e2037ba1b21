"""Removes secrets and control characters from text before it is printed or stored."""

import json
import re
import urllib.parse
from collections.abc import Iterable, Iterator

from autolaunch.core import secret_search

MASK = "***"
# A command that we print has shell variables in place of its secrets. They are not masked.
_VARIABLE = re.compile(r"""\[?["']{0,2}"\$[A-Z0-9_]{1,200}["]""")
_MIN_PART_LENGTH = 6
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def mask(text: str, secrets: Iterable[str] = ()) -> str:
    """Masks the given secrets everywhere, and any others that the text around them reveals."""
    spans = [
        (found.start, found.end)
        for found in secret_search.in_line(text)
        if not _VARIABLE.match(text, found.start) or "@" in text[found.start : found.end]
    ]
    repeated = {one for given in secrets for one in _spellings(given) if one and one in text}
    for secret in repeated:
        # A key as short as "x" must not take a letter out of every word.
        edge = "" if len(secret) >= 8 else r"[\w.-]"
        pattern = re.escape(secret)
        matches = re.finditer(f"(?<!{edge}){pattern}(?!{edge})" if edge else pattern, text)
        spans += [match.span() for match in matches]
    parts, shown_from = [], 0
    for start, end in sorted(spans):
        if start >= shown_from:
            parts += [text[shown_from:start], MASK]
        shown_from = max(shown_from, end)
    return "".join([*parts, text[shown_from:]])


def _spellings(secret: str) -> Iterator[str]:
    """An error may quote a secret escaped or decoded, or quote only the end of `user:password`."""
    yield from (secret, repr(secret)[1:-1], json.dumps(secret)[1:-1])
    for part in (secret, secret.partition(":")[2], secret.removeprefix("Bearer ")):
        if len(part) >= _MIN_PART_LENGTH:
            yield from (part, urllib.parse.unquote(part))


def printable(text: str) -> str:
    """Escapes the characters that could move the cursor or start another line."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)
