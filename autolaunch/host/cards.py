"""Looks up a GPU model in profiles/gpus.yaml by any common spelling, for `--gpu`."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from autolaunch import profiles
from autolaunch.core.failure import UsageError
from autolaunch.core.hardware import Gpu
from autolaunch.core.units import GIB
from autolaunch.host import torch_files

_IGNORED_WORDS = re.compile(
    r"nvidia|geforce|tesla|amd|instinct|radeon|rt?x|sxm\d?|pci-?e|hbm\de?|oam|blackwell|server"
    r"|workstation|edition|generation|max-?q|tensor core|gpu"
    r"|(?<=\d\d) ?gi?b\b|(?<=[ -]\d\d)g\b|[^a-z0-9]"
)
_COUNTED = (
    r"(?i)(?P<count>[0-9]{1,4})\s{0,3}[x*\u00d7]\s{0,3}(?P<name>.+)",
    r"(?i)(?P<name>.+?)\s{0,3}[x*:\u00d7]\s{0,3}(?P<count>[0-9]{1,4})",
)
_BARE_SIZE = re.compile(r"(?i)([1-9][0-9]{0,3}(?:\.[0-9]{1,2})?) ?g(?:i?b?)")
# Drivers keep 2% of a card up to 40 GB (RTX 4090, RTX 5090), and 0.8 GiB of an H100 or an A100.
_RESERVE_SHARE, _MOST_RESERVE_GIB = 0.02, 0.8
_USUAL_PER_MACHINE = 8


@dataclass(frozen=True)
class Card:
    """A model of GPU, as the user has named it."""

    name: str
    facts: Mapping[str, Any]
    count: int | None = None
    """It is None where the user gave none."""

    @property
    def per_machine(self) -> int:
        return max(int(self.facts.get("per_machine", _USUAL_PER_MACHINE)), 1)

    @property
    def note(self) -> str | None:
        if not self.facts.get("is_assumed"):
            return None
        return (
            f"{self.name} is taken for an NVIDIA card with FP8, of which the driver leaves "
            f"{self.facts['gib']:.2f} GiB"
        )

    def gpus(self, count: int) -> list[Gpu]:
        facts, total = self.facts, int(self.facts["gib"] * GIB)
        capability, gfx = torch_files.pair(str(facts.get("capability"))), facts.get("gfx")
        vendor, unified = "amd" if gfx else "nvidia", facts.get("unified", False)
        return [
            Gpu(at, self.name, total, total, capability, unified=unified, vendor=vendor, gfx=gfx)
            for at in range(count)
        ]


def lookup(spelling: str) -> list[Gpu]:
    """Returns the GPUs that a spelling such as `L4`, `8xH100` or `A100-SXM4-80GB:2` describes."""
    card = named(spelling)
    return card.gpus(card.count or 1)


def named(spelling: str) -> Card:
    card, *others = matching(spelling)
    if others:
        choices = ", ".join(one.name for one in (card, *others))
        raise UsageError(f"--gpu {spelling} comes in several sizes. Choose from {choices}")
    return card


def matching(spelling: str) -> list[Card]:
    """Returns several cards for a name that leaves their size open, such as `A100`."""
    whole = str(spelling).strip()[:200]
    counted = filter(None, (re.fullmatch(pattern, whole) for pattern in _COUNTED))
    for name, count in [(whole, None), *((one["name"], int(one["count"])) for one in counted)]:
        if found := _find(name):
            if count == 0:
                raise UsageError(f"--gpu {spelling} names no GPU: the count must be 1 or more")
            return [replace(card, count=count) for card in found]
    names, key = [card.name for card in every()], _key(re.sub(r"^\d{1,4} ?x", "", whole))
    near = [name for name in names if len(key) > 2 and key in _key(name)]
    raise UsageError(
        f"--gpu {spelling} is not a known GPU. Give its memory instead, as in --gpu 24G, "
        f"or choose from {', '.join(near or names)}"
    )


def every() -> list[Card]:
    return [Card(str(name), facts) for name, facts in profiles.read("gpus")["cards"].items()]


def _key(name: str) -> str:
    return _IGNORED_WORDS.sub("", name.lower().replace("_", " "))


def _find(name: str) -> list[Card]:
    key, cards = _key(name), every()
    for card in cards:
        for alias in map(_key, (card.name, *card.facts.get("aliases", ()))):
            if key in (alias, f"{alias}{card.facts.get('gb')}"):
                return [card]
    if size := _BARE_SIZE.fullmatch(name):
        nominal = float(size[1])
        gib = nominal - min(_RESERVE_SHARE * nominal, _MOST_RESERVE_GIB)
        return [Card(f"{nominal:g}G", {"gib": gib, "capability": "8.9", "is_assumed": True})]
    return [card for card in cards if _key(card.name) == f"{key}{card.facts.get('gb')}"]
