"""Formats the results of `doctor` for a terminal and as JSON, with secrets masked."""

import dataclasses
import textwrap
from collections.abc import Iterator, Sequence
from typing import Any

from autolaunch.core import text
from autolaunch.core.hardware import Gpu
from autolaunch.core.units import GIB, size
from autolaunch.doctor.cuda import dotted
from autolaunch.doctor.examination import Examination
from autolaunch.engines import command_text
from autolaunch.host.namespaces import gpu_holder_name

_COLUMNS = 80
_NAME_COLUMNS = 44
_MARGIN = 20


def lines(exam: Examination) -> Iterator[str]:
    if exam.cards:
        yield from (text.mask(line, exam.secrets) for line in _table(exam))
        yield ""
    for one in exam.findings:
        level = "FAULT" if one.level == "fault" else one.level
        yield from _wrapped(f"{level:<8} {one.check}", one.message)
        if one.fix:
            yield from _wrapped("", f"Fix: {one.fix}")
    levels = [one.level for one in exam.findings]
    yield ""
    yield f"{_counted(levels, 'fault')}, {_counted(levels, 'warning')}".capitalize() + "."
    if not exam.argv:
        yield "To check an engine and its model too: autolaunch doctor vllm serve MODEL"


def as_json(exam: Examination) -> Any:
    document = {
        "ok": exam.ok,
        "findings": [dataclasses.asdict(one) for one in exam.findings],
        "gpus": [_card(card, exam) for card in exam.cards],
        "versions": exam.versions(),
        "command": command_text.masked(exam.argv),
    }
    return command_text.scrubbed(document, exam.secrets)


def _card(card: Gpu, exam: Examination) -> dict[str, Any]:
    held = card.holders
    return {
        **dataclasses.asdict(card),
        "selected": _is_selected(card, exam),
        "slices": [_card(one, exam) for one in card.slices],
        "holders": [{"pid": pid, "name": gpu_holder_name(pid), "bytes": n} for pid, n in held],
    }


def _table(exam: Examination) -> Iterator[str]:
    rows = [(str(c.index) if one is c else "", one) for c in exam.cards for one in (c, *c.slices)]
    width = min(max(len(card.name) for _, card in rows), _NAME_COLUMNS)
    yield f"GPU   {'Name':<{width}}  {'Arch':<7} {'Total GiB':>9} {'Free GiB':>9}"
    for number, card in rows:
        start = f"{number:>3}{'*' if _is_selected(card, exam) else ' '}  "
        if card.error:
            yield f"{start}cannot be read: {card.error}"
            continue
        arch = card.gfx or (dotted(card.capability) if card.capability else "?")
        total, free = (
            f"{n / GIB:.1f}" if card.total_bytes else "?"
            for n in (card.total_bytes, card.free_bytes)
        )
        yield f"{start}{card.name[:width]:<{width}}  {arch:<7} {total:>9} {free:>9}"
        if card.unified:
            yield "        shares the host's memory"
        for pid, held_bytes in () if card.slices else card.holders:
            held = size(held_bytes) if held_bytes else "an unknown amount"
            name = gpu_holder_name(pid) or "not visible from here"
            yield f"        pid {pid} ({name}) holds {held}"
    notes = [f"* {'used by this command' if exam.inputs else 'visible'}"] if exam.used else []
    first = exam.cards[0]
    notes += [f"driver {first.driver}"] if first.driver else []
    notes += [f"CUDA up to {dotted(first.cuda)}"] if first.cuda else []
    if notes:
        yield "; ".join(notes)


def _is_selected(card: Gpu, exam: Examination) -> bool:
    return any((card.index, card.uuid) == (one.index, one.uuid) for one in exam.used)


def _wrapped(label: str, words: str) -> list[str]:
    return textwrap.wrap(
        text.printable(words),
        _COLUMNS,
        initial_indent=label.ljust(_MARGIN),
        subsequent_indent=" " * _MARGIN,
        break_long_words=False,  # a path that is split cannot be copied
        break_on_hyphens=False,
    )


def _counted(levels: Sequence[str], level: str) -> str:
    count = levels.count(level)
    return f"{count or 'no'} {level}{'' if count == 1 else 's'}"
