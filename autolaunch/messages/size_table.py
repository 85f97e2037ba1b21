"""Draws the set-ups for a load in 80 columns of plain ASCII."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from autolaunch.core import shell_words
from autolaunch.messages import words
from autolaunch.messages.plan_table import WIDTH, section, wrapped

Row = Mapping[str, Any]
_HEADINGS = ("GPU", "count", "GiB", "split", "weights", "cache", "users", "tok/s", "command")
_ALIGNED_RIGHT = ("count", "GiB", "users", "tok/s")
_SPLITS = {
    "tp": "tp2 is tensor parallel over 2 GPUs",
    "pp": "pp2 divides the layers between 2 GPUs",
    "dp": "dp2 is 2 replicas in one server",
}
_LEGEND = (
    "users: how many such requests run at once, at the low end of the estimate",
    "tok/s: an upper bound on each user's decode speed at this load, from memory bandwidth "
    "alone; real servers are slower",
)


def table(data: Mapping[str, Any], title: str, in_full: Collection[str] | None) -> Iterator[str]:
    """Cards that are not `in_full` get only their counts. The least set-up is always in full."""
    asked, by_card = data["asked"], dict[str, list[Row]]()
    load = (
        f"{asked['users']:,} user{'s' * (asked['users'] > 1)} of {asked['request_tokens']:,} tokens"
    )
    verdict = {True: "", False: ": no set-up holds this", None: ": no estimate"}[data["fits"]]
    yield from wrapped(f"{title}, for {load}{verdict}")
    for row in data["setups"]:
        by_card.setdefault(row["gpu"], []).append(row)
    reasons = {one["gpu"]: one["reason"] for one in data["too_small"]}
    shown = [name for at, name in enumerate(by_card) if not at or name in (in_full or by_card)]
    rows = [row for name in shown for row in by_card[name]]
    commands = list(dict.fromkeys(row["command_line"] for row in rows))
    if rows:
        yield ""
        yield from _aligned([_HEADINGS, *_cells({n: by_card[n] for n in shown}, reasons, commands)])
        yield ""
        yield from (line for one in (*_LEGEND, *_on_splits(rows)) for line in wrapped(one))
    yield from _commands(commands)
    yield from _others({n: by_card[n] for n in by_card if n not in shown}, reasons)
    yield from section("no set-up", _too_small(reasons, by_card, in_full))
    warnings = (f"{row['gpu']}: {one}" for row in rows for one in row["warnings"])
    yield from section("warnings", [*dict.fromkeys(_without_repeated_name(warnings))])
    yield from section("notes" if data["fits"] or reasons else "why", data["notes"])


def _cells(
    by_card: Mapping[str, Sequence[Row]], lacking: Collection[str], commands: Sequence[str]
) -> Iterator[Sequence[str]]:
    for name, rows in by_card.items():
        for row in rows:
            limit = row["decode_tokens_per_s_limit"]
            yield (
                name if row is rows[0] else "",
                f"{row['count']:,}",
                f"{row['memory_gib']:,.0f}",
                _split(row),
                row["weights"],
                row["kv_cache"],
                f"{row['users']:,}",
                "-" if limit is None else f"<{limit:,}",
                f"[{commands.index(row['command_line']) + 1}]",
            )
        if name in lacking:
            yield ("", "-", "-", "too small without the savings of FP8")


def _split(row: Row) -> str:
    inside = " ".join(f"{name}{n}" for name, n in _sizes(row).items() if n > 1)
    return f"{row['servers']} x {inside or 1}" if row["servers"] > 1 else inside or "-"


def _sizes(row: Row) -> dict[str, int]:
    """Returns the parallel sizes of one server."""
    dp = row["replicas"] // row["servers"]
    return {"tp": row["tensor_parallel"], "pp": row["pipeline_parallel"], "dp": dp}


def _aligned(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    """The last cell of a short row spans the remaining columns."""
    whole = [row for row in rows if len(row) == len(_HEADINGS)]
    widths = [max(map(len, column)) for column in zip(*whole, strict=True)]
    gap = "  " if sum(widths) + 2 * (len(widths) - 1) <= WIDTH else " "
    for row in rows:
        cells = zip(row, widths, _HEADINGS, strict=False)
        yield gap.join(
            cell.rjust(width) if heading in _ALIGNED_RIGHT else cell.ljust(width)
            for cell, width, heading in cells
        ).rstrip()


def _on_splits(rows: Sequence[Row]) -> Iterator[str]:
    used = [
        meaning for key, meaning in _SPLITS.items() if any(_sizes(row)[key] > 1 for row in rows)
    ]
    if any(row["servers"] > 1 for row in rows):
        used.append('"2 x" is 2 copies of the command, behind a load balancer')
    if used:
        yield f"split: {words.listed(used)}"


def _commands(commands: Sequence[str]) -> Iterator[str]:
    """A line is broken before a flag, with a backslash, so that it can still be pasted."""
    if commands:
        yield from ("", "commands")
    for number, command in enumerate(commands, 1):
        command, mark, comment = command.partition("  # ")
        pieces: list[str] = []
        for word in shell_words.as_written(command):
            is_value = pieces and re.fullmatch(r"-\S+", pieces[-1]) and not word.startswith("-")
            pieces.append(f"{pieces.pop()} {word}" if is_value and len(word) < 40 else word)
        line = f"  [{number}]".ljust(6) + f" {pieces[0]}"
        for piece in pieces[1:]:
            if len(f"{line} {piece} \\") > WIDTH:
                yield f"{line} \\"
                line = " " * 8
            line += f" {piece}"
        yield line + mark + comment


def _others(by_card: Mapping[str, Sequence[Row]], lacking: Collection[str]) -> Iterator[str]:
    entries = []
    for name, rows in by_card.items():
        counts = [f"{rows[0]['count']:,}", "-" if name in lacking else f"{rows[-1]['count']:,}"]
        entries.append(f"{name}: {counts[0] if len(set(counts)) == 1 else '/'.join(counts)}")
    if entries:
        yield from ("", "other cards: the count with/without FP8 (--gpu CARD shows the rest)")
        width = max(map(len, entries)) + 2
        columns = max(WIDTH // width, 1)
        height = -(-len(entries) // columns)
        for at in range(height):
            yield ("  " + "".join(entry.ljust(width) for entry in entries[at::height])).rstrip()


def _too_small(
    reasons: Mapping[str, str], fitting: Collection[str], in_full: Collection[str] | None
) -> list[str]:
    """Without named cards, the reasons are given only if nothing at all holds the load."""
    explained = [name for name in reasons if in_full is None or (not fitting and name in in_full)]
    rest = [name for name in reasons if name not in explained and name not in fitting]
    named = [f"{', '.join(rest)} (--gpu CARD says why)"] if rest else []
    return [*(f"{name}: {reasons[name]}" for name in explained), *named]


def _without_repeated_name(warnings: Iterator[str]) -> Iterator[str]:
    return (re.sub(r"^(.{1,200}?): (?=\1 )", "", one) for one in warnings)
