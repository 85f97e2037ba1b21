"""Reads a checkout of vllm-project/recipes: its YAML recipes, and the commands in its guides."""

import itertools
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from autolaunch.core import yaml_file
from recipes.recipe import Recipe, split_command

Entry = Mapping[str, Any]

_STRATEGIES = ("single_node_tp", "single_node_tep", "single_node_dep")
_PARALLEL_FLAGS = ("--tensor-parallel-size", "--data-parallel-size", "--pipeline-parallel-size")
_SPECULATION = "spec_decoding"
_BLACKWELL_ONLY = ("nvfp4", "fp4")
_CARDS = {"dgx_spark_gb10": "GB10", "rtx_pro_5000": "RTX PRO 5000 72GB"}
# A guide names its card only in prose. Whatever works on that card also fits the largest one.
_LARGEST_CARD, _LARGEST_AMD_CARD, _GUIDE_CARDS = "GB300", "MI355X", 16
_GUIDE_COMMAND = re.compile(r"^ *((?:\w+=\S+ +)*vllm serve +[\w.-]+/[\w.-]+(?: .*)?)$", re.M)
# The reader of the guide has to fill in a variable, a placeholder or a file of their own.
_INCOMPLETE = re.compile(r"[$<>|&;`]|\.\.\.|--config\b")


@dataclass(frozen=True)
class Hardware:
    name: str
    brand: str
    generation: str
    count: int
    total_gb: float

    def choose(self, by_hardware: Any) -> Any:
        """A value may be given by card, by generation or by brand; the narrowest one counts."""
        if not isinstance(by_hardware, dict):
            return by_hardware
        keys = (self.name, self.generation, self.brand, "default")
        return next((by_hardware[key] for key in keys if key in by_hardware), None)

    def overrides(self, entry: Entry) -> Entry:
        return self.choose(entry.get("hardware_overrides")) or {}


class Site:
    def __init__(self, checkout: Path) -> None:
        self._checkout = checkout
        self._entries = {
            str(path.relative_to(checkout)): _load(path)
            for path in sorted(checkout.glob("models/*/*.yaml"))
        }
        self._strategies = {
            path.stem: _load(path) for path in checkout.glob("strategies/single_node_*.yaml")
        }
        self._hardware = {
            name: Hardware(name, p["brand"].lower(), p["generation"], p["gpu_count"], p["vram_gb"])
            for name, p in _load(checkout / "taxonomy.yaml")["hardware_profiles"].items()
        }

    def parameter_counts(self) -> dict[str, str]:
        models = (entry["model"] for entry in self._entries.values())
        return {model["model_id"]: model["parameter_count"] for model in models}

    def precisions(self) -> dict[str, str]:
        return {
            _model(entry, variant): variant["precision"]
            for entry in self._entries.values()
            for variant in entry["variants"].values()
        }

    def recipes(self) -> Iterator[Recipe]:
        """Yields the command that the site shows for each variant, card and strategy.

        Where speculative decoding is offered and is off by default, a second command has it on.
        """
        for path, entry in self._entries.items():
            choices = itertools.product(entry["variants"].items(), self._named(entry), _STRATEGIES)
            for (label, variant), hardware, strategy in choices:
                if not _is_offered(entry, variant, hardware, strategy):
                    continue
                name = f"{path} ({label}, {strategy})"
                offered = dict(_features(entry, label, hardware, strategy))
                off = _off_by_default(entry, variant, hardware)
                features = [part for feature, part in offered.items() if feature not in off]
                yield self._recipe(name, entry, variant, hardware, strategy, features)
                if _SPECULATION in offered.keys() & off:
                    name, features = (
                        f"{name} with {_SPECULATION}",
                        [*features, offered[_SPECULATION]],
                    )
                    yield self._recipe(name, entry, variant, hardware, strategy, features)

    def guide_commands(self) -> Iterator[Recipe]:
        guides = {path: entry.get("guide", "") for path, entry in self._entries.items()}
        for path in sorted(self._checkout.glob("*/*.md")):
            guides[str(path.relative_to(self._checkout))] = path.read_text()
        for name, text in guides.items():
            for number, line in enumerate(_GUIDE_COMMAND.findall(re.sub(r"\\ *\n", " ", text)), 1):
                if _INCOMPLETE.search(line) or line.count("'") % 2 or line.count('"') % 2:
                    continue
                variables, argv = split_command(line)
                card = _LARGEST_AMD_CARD if "ROCM" in line else _LARGEST_CARD
                yield Recipe(f"{name} #{number}", argv[2], argv, variables, card, _GUIDE_CARDS)

    def _named(self, entry: Entry) -> list[Hardware]:
        """The site offers only the hardware in its taxonomy, and starts from the H200 or B200."""
        states = entry["meta"].get("hardware") or {}
        names = [name for name, state in states.items() if state != "unsupported"]
        return [self._hardware[n] for n in names or ("h200", "b200") if n in self._hardware]

    def _recipe(
        self,
        name: str,
        entry: Entry,
        variant: Entry,
        hardware: Hardware,
        strategy: str,
        features: Sequence[Entry],
    ) -> Recipe:
        shared = self._strategies[strategy]
        own = (entry.get("strategy_overrides") or {}).get(strategy) or {}
        ranks = hardware.count
        if strategy == "single_node_tp":
            fits_one = variant["vram_minimum_gb"] <= hardware.total_gb / hardware.count
            stated = hardware.choose(variant.get("tp")) or hardware.choose(own.get("tp"))
            ranks = min(stated or (1 if fits_one else ranks), ranks)
        for_hardware = [hardware.overrides(part) for part in (entry, variant)]
        if hardware.overrides(own):
            for_hardware = [hardware.overrides(own)]
        parts: list[Entry] = [
            entry["model"],
            variant,
            (variant.get("hardware_overrides") or {}).get(hardware.name, {}),
            shared,
            {"args": [shared["parallel_flag"], ranks]},
            own,
            *for_hardware,
            *features,
        ]
        argv = ["vllm", "serve", _model(entry, variant)]
        env: dict[str, str] = {}
        for part in parts:
            for key in ("base_args", "extra_args", "vllm_args", "args"):
                argv += [str(word) for word in part.get(key) or ()]
            for key in ("base_env", "extra_env", "env"):
                env |= {variable: str(value) for variable, value in (part.get(key) or {}).items()}
        argv += ["--omni"] * ("omni" in entry["meta"].get("tasks", ()))
        card = re.sub(r"_\dx$", "", hardware.name)
        count = max(hardware.count, _cards_asked(argv))
        return Recipe(
            name, argv[2], tuple(argv), env, _CARDS.get(card, card), count, count > hardware.count
        )


def _load(path: Path) -> Any:
    return yaml.load(path.read_bytes(), yaml_file.Loader)


def _model(entry: Entry, variant: Entry) -> str:
    return str(variant.get("model_id") or entry["model"]["model_id"])


def _cards_asked(argv: Sequence[str]) -> int:
    """autolaunch's own count is not used, so that a mistake in it shows as harm."""
    last_values = dict(itertools.pairwise(argv))
    return math.prod(int(last_values.get(flag, 1)) for flag in _PARALLEL_FLAGS)


def _is_offered(entry: Entry, variant: Entry, hardware: Hardware, strategy: str) -> bool:
    gate = hardware.choose((entry.get("strategy_hardware") or {}).get(strategy))
    listed = gate != "unsupported" if gate else strategy in entry["compatible_strategies"]
    needs = variant.get("precision_hardware") or {}
    if not needs and variant["precision"] in _BLACKWELL_ONLY:
        needs = {"generation": "blackwell"}
    return (
        listed
        and hardware.name in (variant.get("supported_hardware") or [hardware.name])
        and needs.get("brand", hardware.brand).lower() == hardware.brand
        and needs.get("generation", hardware.generation) == hardware.generation
        and variant["vram_minimum_gb"] <= hardware.total_gb
        and _fewest_cards(entry, hardware, strategy) <= hardware.count
    )


def _fewest_cards(entry: Entry, hardware: Hardware, strategy: str) -> int:
    stated = entry.get("strategy_min_gpus") or 0
    blocks = [stated, stated.get(hardware.name, 0)] if isinstance(stated, dict) else [stated]
    return max(block.get(strategy, 0) if isinstance(block, dict) else block for block in blocks)


def _off_by_default(entry: Entry, variant: Entry, hardware: Hardware) -> set[str]:
    """A feature for which the variant names a mode is always on."""
    optional = {
        *(entry.get("opt_in_features") or ()),
        *(hardware.choose(entry.get("hardware_opt_in_features")) or ()),
    }
    return optional - set(variant.get("default_modes") or ())


def _features(
    entry: Entry, label: str, hardware: Hardware, strategy: str
) -> Iterator[tuple[str, Entry]]:
    """Yields each feature that can be turned on, with the flags and variables of its mode."""
    preferred = entry["variants"][label].get("default_modes") or {}
    for name, feature in (entry.get("features") or {}).items():
        modes = {
            key: mode
            for key, mode in (feature.get("modes") or {None: feature}).items()
            if label in (mode.get("variants") or [label])
            and hardware.choose(mode.get("hardware")) != "unsupported"
        }
        if modes and strategy in feature.get("strategies", [strategy]):
            keys = (preferred.get(name), feature.get("default_mode"), *modes)
            mode = next(modes[key] for key in keys if key in modes)
            yield name, hardware.overrides(mode) or mode
