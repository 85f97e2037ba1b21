"""Looks up a GPU model in profiles/gpus.yaml by any common spelling, for `--gpu`."""

import re

from autolaunch import profiles
from autolaunch.core.failure import UsageError
from autolaunch.core.hardware import Gpu
from autolaunch.core.units import GIB
from autolaunch.host import torch_files

_IGNORED_WORDS = re.compile(
    r"nvidia|geforce|tesla|amd|instinct|rtx|sxm\d?|pci-?e|hbm\de?|oam|blackwell|server|workstation"
    r"|edition|generation|max-?q|tensor core|gpu|(?<=\d\d) ?gi?b\b|(?<=[ -]\d\d)g\b|[^a-z0-9]"
)
_COUNTED = re.compile(
    r"(\d{1,4})\s{0,3}[x*\u00d7]\s{0,3}(.+)|(.+?)\s{0,3}[x*:\u00d7]\s{0,3}(\d{1,4})", re.IGNORECASE
)


def lookup(spelling: str) -> list[Gpu]:
    """Returns the GPUs that a spelling such as `L4`, `8xH100` or `A100-SXM4-80GB:2` describes."""
    cards, count, name = profiles.read("gpus")["cards"], "1", spelling.strip()[:200]
    if not _find(name) and (match := _COUNTED.fullmatch(name)):
        count, name = match[1] or match[4], match[2] or match[3]
    if not (known := _find(name)) or not int(count):
        sizes = [known for known in cards if _key(name) == _key(known.split()[0]) != ""]
        problem = "comes in several sizes" if len(sizes) > 1 else "is not a known GPU"
        choices = ", ".join(sizes if len(sizes) > 1 else cards)
        raise UsageError(f"--gpu {spelling} {problem}. Choose from {choices}")
    card = cards[known]
    capability, total = torch_files.pair(str(card.get("capability"))), int(card["gib"] * GIB)
    unified = card.get("unified", False)
    return [Gpu(i, known, total, total, capability, unified=unified) for i in range(int(count))]


def _key(name: str) -> str:
    return _IGNORED_WORDS.sub("", name.lower().replace("_", " "))


def _find(name: str) -> str | None:
    for known, card in profiles.read("gpus")["cards"].items():
        for alias in (known, *card.get("aliases", ())):
            if _key(name) in (_key(alias), f"{_key(alias)}{card.get('gb')}"):
                return str(known)
    return None
