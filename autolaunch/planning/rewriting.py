"""Rewrites the user's command before the memory solver sees it: migrations, GPUs, fixes."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

from autolaunch.core import versions
from autolaunch.core.edit import Edit
from autolaunch.core.failure import Failure
from autolaunch.core.fix import Fix
from autolaunch.core.versions import Version
from autolaunch.engines import arguments
from autolaunch.engines.workload import Workload
from autolaunch.planning import migration
from autolaunch.profiles import Profile


class Choice(NamedTuple):
    """The GPUs that --choose-gpus has taken, and what it writes into the command for them."""

    cards: tuple[str, ...]
    kinds: tuple[str, ...]
    sizes: tuple[tuple[str, int], ...] = ()
    """The parallel sizes, by their keys in the profile."""
    variables: tuple[tuple[str, str | None], ...] = ()
    """These select the GPUs. One without a value is unset."""
    reason: str = ""

    def is_like(self, other: "Choice | None") -> bool:
        """Returns whether both divide the model alike, among the same kinds of GPU."""
        ours = (sorted(self.kinds), self.sizes)
        return other is not None and ours == (sorted(other.kinds), other.sizes)

    def is_same(self, other: "Choice") -> bool:
        return self.is_like(other) and sorted(self.cards) == sorted(other.cards)

    def edits(self) -> list[Edit]:
        return [
            Edit("set" if new else "remove", target, new, self.reason, permitted_by="--choose-gpus")
            for target, new in (*self.variables, *self.sizes)
        ]


class Repairs(NamedTuple):
    """What is done to the command, apart from its memory settings."""

    rejections: tuple[tuple[str, ...], ...] = ()
    """The lines of each error in which the engine has rejected something that has a successor."""
    fixes: tuple[Fix, ...] = ()
    migrates: bool = True
    """What the engine's version is certain to reject is rewritten without waiting for an error."""
    choice: Choice | None = None


class Rewritten(NamedTuple):
    workload: Workload
    edits: tuple[Edit, ...] = ()
    warnings: tuple[str, ...] = ()

    def edited(self, edits: Sequence[Edit], pinned: Collection[str]) -> "Rewritten":
        """The edits belong together, so a pin on any of them stops all."""
        if not edits or is_pinned(self.workload, edits, pinned):
            return self
        shown = spelled(edits, self.workload.profile, self.workload.version)
        workload, model = self.workload.edited(edits), self.workload.model
        if self.workload.on_cpu and workload.python is None:
            workload = replace(workload, cpu_build=True)  # `--device cpu` was all that told of it
        if model.config and workload.flags.overrides != self.workload.flags.overrides:
            # The model was read with the old overrides, and the new ones can lengthen its context.
            overrides = arguments.as_object(workload.flags.overrides)
            config = {
                **model.config,
                **overrides,
                **arguments.as_object(overrides.get("text_config")),
            }
            workload = replace(workload, model=replace(model, config=config))
        return Rewritten(workload, (*self.edits, *shown), self.warnings)


def rewrite(given: Workload, repairs: Repairs, pinned: Collection[str]) -> Rewritten:
    found = migration.before_launch(given, given.declared_flags)
    left_to_you = (
        f"{edit.target} has to change, {edit.reason}. That can alter answers, so it is left to you"
        for edit in found.blocked
    )
    done = Rewritten(given, warnings=tuple(dict.fromkeys([*found.warnings, *left_to_you])))
    if repairs.migrates:
        done = done.edited(found.edits, pinned)
    for lines in repairs.rejections:
        found = migration.after_error(done.workload, Failure("bad_arguments", lines))
        done = done.edited(found.edits, pinned)
    if repairs.choice:
        done = done.edited(repairs.choice.edits(), ())
    for fix in repairs.fixes:
        done = done.edited(fix.edits(done.workload.given), pinned)
    return done


def spelled(edits: Sequence[Edit], profile: Profile, version: Version | None) -> list[Edit]:
    """Returns the edits with the engine's own words in place of the keys of its profile."""

    def words(key: str) -> str:
        in_config = profile.data.get("config_keys", {}).get(key, key)
        return " ".join(profile.flags[key].words(version or newest) or [in_config])

    newest = versions.parse(profile.data.get("newest"))
    return [e._replace(target=words(e.target)) if e.target in profile.flags else e for e in edits]


def is_pinned(workload: Workload, edits: Sequence[Edit], pinned: Collection[str]) -> bool:
    profile, version = workload.profile, workload.version
    return any(arguments.identify(edit.target, profile, version) in pinned for edit in edits)
