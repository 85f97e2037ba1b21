"""Draws a divided GPU as one bar, in which each server's part is filled with its number."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from autolaunch.messages.plan_table import section, wrapped

MARKS = "123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"
_BAR_WIDTH = 72


def split(data: Mapping[str, Any]) -> Iterator[str]:
    gpu, servers = data["gpu"], data["servers"]
    verdict = {True: "they fit", False: "they do not fit", None: "no estimate"}[data["fits"]]
    where = f"GPU {gpu['index']}: {gpu['name']}, {gpu['total_gib']:.2f} GiB"
    yield from wrapped(f"{len(servers)} servers on {where}: {verdict}")
    if data["fits"] is not None:
        yield from _card(gpu, servers)
    reduced = [
        f"command {number}: context {one['context']:,} of {one['asked_context']:,} tokens"
        for number, one in enumerate(servers, 1)
        if one["context"] and one["context"] < one["asked_context"]
    ]
    yield from section("reduced", reduced if data["fits"] else [])
    yield from section("notes" if data["fits"] else "why", data["notes"])
    if data["fits"]:
        # These are never wrapped, so that they can be pasted.
        yield from ("", "commands, to start in any order or all at once")
        yield from (f"  {one['command_line']}" for one in servers)


def _card(gpu: Mapping[str, Any], servers: Sequence[Mapping[str, Any]]) -> Iterator[str]:
    rows = [
        (mark, float(one["memory"].rstrip("G")), f"{one['model']}, context {one['context']:,}")
        for mark, one in zip(MARKS, servers, strict=False)
    ]
    left = gpu["free_gib"] - sum(gib for _, gib, _ in rows)
    if (others := gpu["total_gib"] - gpu["free_gib"]) >= 0.05:
        rows.append(("x", others, "other processes"))
    parts = [*rows, (".", left, "headroom")] if left >= 0 else rows
    bar = _bar([(mark, gib) for mark, gib, _ in parts])
    if left < 0:  # What does not fit is drawn past the point where the card ends.
        end = round(_BAR_WIDTH * gpu["total_gib"] / (gpu["total_gib"] - left))
        bar = bar[: min(end, _BAR_WIDTH - 1)].ljust(_BAR_WIDTH, "!")
        parts = [*rows, ("!", -left, "missing")]
    yield from ("", f"  [{bar}]")
    for mark, gib, label in parts:
        yield f"  {mark} {gib:6.1f} GiB {gib / gpu['total_gib']:5.0%}  {label}"


def _bar(parts: Sequence[tuple[str, float]]) -> str:
    """Even the smallest part gets one mark."""
    scale = (_BAR_WIDTH - len(parts)) / sum(gib for _, gib in parts)
    bar, filled = "", 0.0
    for mark, gib in parts:
        filled += 1 + gib * scale
        bar = bar.ljust(round(filled), mark)
    return bar
