"""Plans each recipe, and counts what autolaunch would have done to it."""

import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from autolaunch.api.plan import preview
from autolaunch.core.failure import InputError, UsageError
from autolaunch.core.options import Options
from autolaunch.host import cards
from recipes.library import Library
from recipes.recipe import Recipe
from recipes.tally import Tally

_DRAFT_FLAGS = ("--speculative-draft-model-path", "--spec-model", "--speculative-config.model")
_DRAFT_KEY = re.compile(r'(?<="model":) ?"([^"]+)"')
_FRACTION_FLAGS = ("--gpu-memory-utilization", "--mem-fraction-static")


@dataclass(frozen=True)
class Check:
    library: Library
    scratch: Path

    def run(self, recipes: Iterable[Recipe], engine_version: str | None) -> Tally:
        tally = Tally()
        options = Options(engine_version=engine_version, state_dir=str(self.scratch / "state"))
        for recipe in recipes:
            tally.recipes += 1
            self._plan(recipe, options, tally)
        return tally

    def _plan(self, recipe: Recipe, options: Options, tally: Tally) -> None:
        gpu = f"{recipe.count}x{recipe.card}"
        try:
            unified = cards.lookup(gpu)[0].unified
        except UsageError:
            tally.unknown_cards[recipe.card] += 1
            return
        if stand_in := self.library.find(recipe.model):
            tally.tried[stand_in.basis] += 1
        else:
            options = replace(options, ignore=("model",))  # or its empty folder would be refused
        tally.beyond_their_node += recipe.is_beyond_its_node
        where = f"{recipe.name} on {gpu}"
        # The caller's own variables, caches and remembered settings must not reach the plan.
        env = {"HOME": str(self.scratch), "HF_HUB_OFFLINE": "1", **recipe.env}
        try:
            plan = preview(self._command(recipe), env, options, gpu)
        except InputError as error:
            tally.harmed.append(f"{where}: rejected: {error}")
            return
        if stand_in:
            tally.understood += plan.understood
            tally.not_understood.update(plan.not_understood)
        overridden = [change for change in plan.changes if change["from"] is not None]
        added = [change for change in plan.changes if not _is_harmless(change, unified)]
        if plan.cause:
            tally.harmed.append(f"{where}: refused: {plan.notes[0]}")
        elif overridden:
            tally.harmed.append(f"{where}: {_describe(overridden)}")
        elif added:
            tally.changed.append(f"{where}: {_describe(added)}")

    def _command(self, recipe: Recipe) -> list[str]:
        """The name of the model, and that of a draft model, each become a folder."""
        return [
            self._folder(word)
            if word == recipe.model or before in _DRAFT_FLAGS
            else _DRAFT_KEY.sub(lambda draft: json.dumps(self._folder(draft[1])), word)
            for before, word in zip(("", *recipe.argv), recipe.argv, strict=False)
        ]

    def _folder(self, model: str) -> str:
        """The folder of a model that is not found stays empty."""
        folder = self.scratch / "models" / model.replace("/", "--")
        if not folder.exists():
            folder.mkdir(parents=True)
            if stand_in := self.library.find(model):
                stand_in.write(folder)
        return str(folder)


def _is_harmless(change: Mapping[str, Any], unified: bool) -> bool:
    return change["to"] == "auto" or (unified and change["flag"] in _FRACTION_FLAGS)


def _describe(changes: Iterable[Mapping[str, Any]]) -> str:
    return "; ".join(
        f"{change['flag']} {'unset' if change['from'] is None else change['from']} "
        f"-> {change['to']} ({change['reason']})"
        for change in changes
    )
