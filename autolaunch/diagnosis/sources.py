"""Takes a log collector's output apart into the lines of each service, container or pod."""

import collections
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from autolaunch.diagnosis import lines

_SAMPLE_BYTES = 4 << 10
_LONGEST_RECORD_LINES = 4096
_TIME = rb"(?:[A-Z][a-z]{2} [ \d]\d |\d{4}-\d\d-\d\dT)\d\d:\d\d:\d\d[\d.:+Z-]{0,20}"
_PREFIXES = (
    # kubectl logs --prefix
    re.compile(rb"\[pod/(?P<source>[\w.-]{1,253}/[\w.-]{1,63})\] ?"),
    # docker compose logs and docker service logs. The line that reports an exit is kept whole.
    re.compile(
        rb"(?=(?P<source>[a-z][\w.@-]{0,200})(?: {1,60}\|| exited with code ))"
        rb"(?:\S{1,201} {1,60}\| ?)?"
    ),
    # journalctl and syslog
    re.compile(
        rb"(?:%b|\[ {0,8}\d{1,9}\.\d{6}\]) [\w.-]{1,253} " % _TIME
        + rb"(?:(?=systemd(?:-coredump)?\[|kernel: )"
        + rb"|(?P<source>[\w.@/()-]{1,100})(?:\[\d{1,9}\])?:(?: |$))"
    ),
    # stern prints the namespace if there are several, then the pod and the container.
    re.compile(
        rb"(?P<source>(?:[a-z][a-z\d-]{0,62} )?[a-z][a-z\d-]{0,250}"
        rb"-(?:\d{1,5}|[b-df-hj-np-tv-z\d]{5}) [a-z][a-z\d-]{0,62})(?: |$)"
    ),
)
_UNIT = re.compile(rb"systemd\[\d{1,9}\]: ([\w.@-]{1,200})\.service: ")
# journald, Docker's json-file driver, Google Cloud Logging and Loki use these keys.
_MESSAGE_KEYS = ("MESSAGE", "log", "textPayload", "line")
_SOURCE_KEYS = ("CONTAINER_NAME", "UNIT", "USER_UNIT", "_SYSTEMD_UNIT", "SYSLOG_IDENTIFIER")


class Piece(NamedTuple):
    """These are whole lines of one source, with the number that each has in the log."""

    source: str | None
    text: bytes
    numbers: Sequence[int]


_Row = tuple[str | None, bytes, int]


def split(piece: Piece) -> Iterator[Piece]:
    """Yield each source's lines without the collector's prefix. Collectors may be nested."""
    for outer in _split(piece):
        yield from [outer] if outer is piece else _split(outer)


def _split(piece: Piece) -> list[Piece]:
    text = piece.text
    ends = (
        [text] if len(text) < 4 * _SAMPLE_BYTES else [text[:_SAMPLE_BYTES], text[-_SAMPLE_BYTES:]]
    )
    sample = [row for end in ends for row in end.split(b"\n") if row]
    if any(row.startswith(b'{"') or row == b"{" for row in sample):
        return _grouped(_from_json(piece))
    counts = [sum(1 for _ in filter(None, map(prefix.match, sample))) for prefix in _PREFIXES]
    # An engine's own line can look like a prefixed one, but a quarter of its lines cannot.
    if 4 * max(counts) < max(len(sample), 1):
        return [piece]
    return _grouped(_from_prefixed(piece, _PREFIXES[counts.index(max(counts))]))


def _grouped(rows: Iterable[_Row]) -> list[Piece]:
    texts, numbers = collections.defaultdict(list), collections.defaultdict(list)
    for source, row, number in rows:
        texts[source].append(row)
        numbers[source].append(number)
    return [Piece(one, b"\n".join([*texts[one], b""]), numbers[one]) for one in texts]


def _from_prefixed(piece: Piece, prefix: re.Pattern[bytes]) -> Iterator[_Row]:
    """A line with no prefix belongs to the source before it, as do systemd's and the kernel's."""
    source, seen = piece.source, set()
    for row, number in zip(_rows(piece), piece.numbers, strict=False):
        if match := prefix.match(row):
            row = row[match.end() :]
            if match["source"]:
                source = match["source"].decode().replace(" ", "/")
                seen.add(source)
            elif (unit := _UNIT.match(row)) and unit[1].decode() in seen:
                source = unit[1].decode()
        yield source, row, number


def _from_json(piece: Piece) -> Iterator[_Row]:
    rows, at, source = _rows(piece), 0, piece.source
    while at < len(rows):
        end = at + 1
        if rows[at] == b"{":  # journalctl -o json-pretty spreads a record over many lines.
            last = min(len(rows), at + _LONGEST_RECORD_LINES)
            end = next((n for n in range(end, last) if rows[n][:1] not in b" \t"), at)
            end = end + 1 if rows[end] == b"}" else at + 1
        decoded = _decoded(b"".join(rows[at:end])) if rows[at].startswith(b"{") else None
        if decoded is None:
            yield source, rows[at], piece.numbers[at]
            at += 1
            continue
        source, message = decoded[0] or source, decoded[1]
        for row in lines.plain(message).rstrip(b"\r\n").split(b"\n"):
            yield source, row, piece.numbers[at]
        at = end


def _rows(piece: Piece) -> list[bytes]:
    return piece.text.removesuffix(b"\n").split(b"\n")


def _decoded(row: bytes) -> tuple[str | None, bytes] | None:
    """Return the source and the message of a JSON record, or None if the row is not one."""
    try:
        record = json.loads(row.decode(errors="replace"), strict=False)
        if "event" in record and "time" in record:
            return None, _as_console_lines(record).encode(errors="replace")
        message = next(
            record[key] for key in _MESSAGE_KEYS if isinstance(record.get(key), str | list)
        )
        # journald stores a message that has control codes, such as colours, as an array of bytes.
        data = bytes(message) if isinstance(message, list) else message.encode(errors="replace")
    except (ValueError, TypeError, KeyError, StopIteration, RecursionError):
        return None
    source = next((str(record[key])[:256] for key in _SOURCE_KEYS if key in record), None)
    match record.get("SYSLOG_IDENTIFIER"):
        case "systemd":
            return source, b"systemd[1]: " + data
        case "kernel" | "systemd-coredump":
            return None, b"kernel: " + data
    return source, data


def _as_console_lines(event: dict[str, Any]) -> str:
    """Rewrite an event of `--events` as the lines that autolaunch prints for it."""
    match event["event"]:
        case "start":
            said = [f"the engine is {event['engine']}"]
        case "launch":
            said = [f"attempt {event['attempt']}: starting"]
        case "ready":
            said = ["the server was ready"]
        case "failure" | "gave_up" as name:
            subject = "the server " if name == "failure" else ""
            said = [f"{subject}failed ({event['cause']}): {event['summary']}"]
            said += [f"  | {line}" for line in event["evidence"]]
        case _:
            said = []
    return "\n".join(f"autolaunch: {line}" for line in said)
