"""Joins the lines that a terminal, a pager or an editor has wrapped at a fixed width."""

import re
from collections.abc import Callable, Collection, Sequence

from autolaunch.diagnosis import lines

_WIDTHS = range(40, 401)
_USUAL_WIDTHS = (40, 60, 72, 80, 90, 100, 110, 120, 132, 140, 150, 160, 180, 200)
_SAMPLE_BYTES = 8 << 10
# The longest line of any log looks like a full row. It takes this many to show wrapping by itself.
_CUTS_TO_BE_SURE = 3
_EXCEPTION = re.compile(r"(?:[a-z_]\w{0,60}\.){0,9}[A-Z]\w{0,60}(?:Error|Exception)(?::|$)")
_START_OF_NAME = re.compile(r"(?:^|[\])|:] ?)[\w.]{1,200}$")
_SENTENCES = re.compile(rb"[.:!?)'\"][A-Z]")


def _text(row: bytes) -> str:
    return lines.plain(row).decode(errors="replace")


# A terminal counts the characters that it shows. Other programs count all characters, or bytes.
_MEASURES: tuple[Callable[[bytes], int], ...] = (
    lambda row: len(_text(row.rpartition(b"\r")[2])),
    lambda row: len(row.rpartition(b"\r")[2].decode(errors="replace")),
    lambda row: len(row.rpartition(b"\r")[2]),
)


def unwrapped(text: bytes, literals: Collection[bytes]) -> tuple[bytes, Sequence[int]]:
    """Return the text with its rows joined, and the row at which each of its lines began."""
    once, rows = _unwrapped(text, literals)
    if once is text:
        return text, rows
    # A program may have wrapped its message before the terminal did.
    twice, kept = _unwrapped(once, literals)
    return twice, [rows[at] for at in kept]


def _unwrapped(text: bytes, literals: Collection[bytes]) -> tuple[bytes, Sequence[int]]:
    if len(text) > 8 * _SAMPLE_BYTES:
        samples = (text[:_SAMPLE_BYTES], text[-_SAMPLE_BYTES:])
        if not any(_joints(sample.split(b"\n")[1:-1], literals) for sample in samples):
            return text, range(text.count(b"\n") + 1)
    rows = text.split(b"\n")
    if not (joints := _joints(rows, literals)):
        return text, range(len(rows))
    joined = b"".join(row + joints.get(at, b"\n") for at, row in enumerate(rows))
    return joined[:-1], [at for at in range(len(rows)) if at - 1 not in joints]


def _joints(rows: Sequence[bytes], literals: Collection[bytes]) -> dict[int, bytes]:
    """Map each row that the next one continues to the bytes that the wrapping took out there."""
    if len(rows) < 2 or _MEASURES[0](max(rows, key=len)) > _WIDTHS[-1]:
        return {}
    if _all_start_a_line(rows[1:]):
        return {}
    measures = _MEASURES[-1:] if _is_plain(b"".join(rows)) else _MEASURES
    found = (_joints_by(rows, list(map(measure, rows)), literals) for measure in measures)
    return max(found, key=len)


def _all_start_a_line(rows: Sequence[bytes]) -> bool:
    """This is true of most of a server's log, and is much faster to tell than the rows' widths."""
    texts = _text(b"\n".join(rows)).split("\n")
    return all(map(lines.LINE_START.match, texts)) and not any(map(_EXCEPTION.match, texts))


def _is_plain(text: bytes) -> bool:
    return text.isascii() and b"\x1b" not in text


def _joints_by(
    rows: Sequence[bytes], lengths: Sequence[int], literals: Collection[bytes]
) -> dict[int, bytes]:
    width = max(lengths)
    if width not in _WIDTHS:
        return {}
    # A row was cut if the first word of the next row would not have fitted on it.
    cuts = [
        at
        for at, length in enumerate(lengths[:-1])
        if length + 1 + len(rows[at + 1].partition(b" ")[0]) > width
        and length
        and not _starts_a_line(rows[at + 1], rows[at] if length == width else b"")
    ]
    full = [at for at in cuts if lengths[at] == width]
    # Lines of similar length look wrapped too, but each of them then starts with a capital.
    telling = [at for at in cuts if lengths[at] == width or not rows[at + 1][:1].isupper()]
    if sum(2 * lengths[at] > width for at in telling) < _CUTS_TO_BE_SURE:
        full = [at for at in full if not _SENTENCES.match(rows[at][-1:] + rows[at + 1][:1])]
        joints = dict.fromkeys(full if width in _USUAL_WIDTHS or len(full) > 1 else (), b"")
        for at in cuts:
            for joint in (b" ", b""):
                if _splits_a_literal(rows[at], joint, rows[at + 1], literals):
                    joints[at] = joint
        return joints
    if 2 * len(full) > len(cuts):
        # Copying from a terminal drops a space at the end of a row.
        short = (at for at in cuts if lengths[at] == width - 1)
        return dict.fromkeys(full, b"") | dict.fromkeys(short, b" ")
    return {at: b"" if rows[at].endswith((b" ", b"-")) else b" " for at in cuts}


def _starts_a_line(row: bytes, previous: bytes) -> bool:
    """An exception's name starts a line, unless the previous row ends in its first part."""
    text = _text(row)
    if _EXCEPTION.match(text):
        return not _START_OF_NAME.search(_text(previous))
    return bool(lines.LINE_START.match(text))


def _splits_a_literal(left: bytes, joint: bytes, right: bytes, literals: Collection[bytes]) -> bool:
    joined = left + joint + right
    # A space at a literal's edge is no evidence of a cut, unless it promises more after a colon.
    wanted = (one if one.endswith(b": ") else one.strip() for one in literals)
    return any(one in joined and one not in left and one not in right for one in wanted)
