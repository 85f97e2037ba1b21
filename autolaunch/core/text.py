"""Makes text from users, models and logs safe to print or store: no secrets, no control codes."""

import json
import re
import urllib.parse
from collections.abc import Iterable, Iterator

from autolaunch.core import secret_search

MASK = "***"
# A printed command has these in place of its secrets.
_VARIABLE = re.compile(r"""\[?["']{0,2}"\$[A-Z0-9_]{1,200}["]""")
_SHORTEST_PART = 6
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def mask(text: str, secrets: Iterable[str] = ()) -> str:
    """Hides the given secrets wherever they stand, and others that their surroundings give away."""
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
    """An error may repeat it escaped or decoded, or only the end of `user:password`."""
    yield from (secret, repr(secret)[1:-1], json.dumps(secret)[1:-1])
    for part in (secret, secret.partition(":")[2], secret.removeprefix("Bearer ")):
        if len(part) >= _SHORTEST_PART:
            yield from (part, urllib.parse.unquote(part))


def printable(text: str) -> str:
    """One line, on which nothing moves the cursor or poses as another line."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)
