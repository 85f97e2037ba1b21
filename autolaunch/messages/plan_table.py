"""Draws a plan in 80 columns of plain ASCII, which reads the same in a pipe."""

import itertools
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

WIDTH = 80
_BAR_WIDTH = 72
_PARTS = {
    "weights": ("#", "weights"),
    "kv": ("=", "KV cache"),
    "overhead": ("+", "overhead"),
    "reserve": ("+", "reserve"),
    "others": ("x", "others"),
    "headroom": (".", "headroom"),
}


def plan(data: Mapping[str, Any], title: str) -> Iterator[str]:
    verdict = {True: "fits", False: "does not fit", None: "no estimate"}[data["fits"]]
    if data["fits"]:
        as_given = " as given" if data["as_given"]["fits"] else " after a repair"
        verdict += " with changes" if data["changes"] else as_given
    if data["fits"] is not None and not data["understood"]:
        verdict += " (a guess)"
    yield from wrapped(f"{title}: {verdict}")
    yield from cards(data["gpus"])
    if data["context"]:
        yield from ("", f"context      {data['context']:,} tokens")
    if requests := data["concurrency"]:
        yield from _capacity(data, requests)
    yield from section("changes", [_change(change) for change in data["changes"]])
    yield from section("reduced", data["concessions"])
    yield from section("notes" if data["fits"] else "why", data["notes"])
    yield from section("options", data["options"])
    if data["cause"] is None:
        # This is never wrapped, so that it can be pasted.
        yield from ("", "command", f"  {data['command_line']}")


def _capacity(data: Mapping[str, Any], requests: Mapping[str, float]) -> Iterator[str]:
    indent, replicas = " " * len("concurrency  "), requests["replicas"]
    each = f", in each of {replicas} replicas" if replicas > 1 else ""
    token_kib = data["kv_bytes_per_token"] / 1024
    yield f"KV cache     {data['kv_tokens']:,} tokens, at {token_kib:g} KiB each{each}"
    low, high = data["kv_tokens_range"]
    if low != high:
        yield f"{indent}{low:,} to {high:,} tokens, nine times in ten"
    yield (
        f"concurrency  {requests['full_length']:,.2f} requests at full length, "
        f"{int(requests['typical']):,} at {requests['request_tokens']:,} tokens"
    )
    if requests["typical"] >= requests["max_sequences"]:
        yield f"{indent}the cap on sequences lets no more run at once"


def cards(gpus: Sequence[Mapping[str, Any]]) -> Iterator[str]:
    for (name, memory), alike in itertools.groupby(
        gpus, lambda gpu: (gpu["name"], gpu["memory_gib"])
    ):
        numbers = ", ".join(str(gpu["index"]) for gpu in alike)
        each = " each" if "," in numbers else ""
        where = "host memory" if name == "CPU" else f"GPU {numbers}: {name}"
        yield ""
        yield from wrapped(f"{where}, {memory['total']:.2f} GiB{each}")
        if "headroom" in memory:
            yield f"  [{_bar(memory)}]"
        for key, (mark, label) in _PARTS.items():
            if key in memory and (memory[key] or "headroom" in memory):
                short = memory[key] < 0
                share = abs(memory[key]) / (memory["total"] or 1)
                row = ("!", "missing") if short else (mark, label)
                yield f"  {row[0]} {row[1]:<9}{abs(memory[key]):8.2f} GiB {share:5.0%}"


def _bar(memory: Mapping[str, float]) -> str:
    """What does not fit is drawn as `!`, past the point where the card ends."""
    parts = [(mark, max(memory.get(key, 0), 0)) for key, (mark, _) in _PARTS.items()]
    scale = _BAR_WIDTH / (sum(value for _, value in parts) or 1)
    bar, filled = "", 0.0
    for mark, value in parts:
        filled += value
        bar = bar.ljust(round(filled * scale), mark)
    held = (
        _BAR_WIDTH
        if memory["headroom"] >= 0
        else min(round(memory["total"] * scale), _BAR_WIDTH - 1)
    )
    return bar[:held].ljust(_BAR_WIDTH, "!")


def _change(change: Mapping[str, Any]) -> str:
    flag, old, new = change["flag"], change["from"], change["to"]
    before = "" if old is None else " ->" if old == flag else f" {old} ->"
    value = "" if new is True else " is removed" if new is None else f"{before} {new}"
    return f"{flag}{value}: {change['reason']}"


def section(title: str, items: Sequence[str]) -> Iterator[str]:
    if items:
        yield from ("", title)
    for item in items:
        words, run, command = item.partition(", or run: ")
        yield from wrapped(words + run, "  ")
        if command:  # this is never wrapped, so that it can be pasted
            yield f"    {command}"


def wrapped(text: str, indent: str = "") -> list[str]:
    return textwrap.wrap(
        text, WIDTH, initial_indent=indent, subsequent_indent=indent + "  ", break_on_hyphens=False
    )
