"""Carries a command's evidence from one start to the next."""

import contextlib
import functools
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from autolaunch import profiles, state
from autolaunch.core import blocking, text, versions
from autolaunch.core.measurements import Measurements
from autolaunch.diagnosis import advice
from autolaunch.engines import command_text
from autolaunch.engines.workload import Workload
from autolaunch.host import memory
from autolaunch.planning import crashes
from autolaunch.planning.evidence import Attempt, same_free_memory
from autolaunch.state import first_release, records, schema
from autolaunch.state.schema import Record
from autolaunch.supervisor.knowledge import Knowledge


class _Setup(NamedTuple):
    facts: dict[str, Any]
    holds_secret: bool
    """Whether the text behind the digest of the configuration has a secret in it."""


class Remembered:
    def __init__(
        self, known: Knowledge, warn: Callable[[str], None], read_only: bool = False
    ) -> None:
        """With `read_only`, nothing in the state folder is ever written, renamed or removed."""
        self._known, self._warn = known, warn
        self._folder = known.state_folder
        self._argv = known.inputs.given.command.argv
        self._pinned: _Setup | None = None
        self._adopted: Path | None = None
        """The file of the first release that holds the record, until that is stored again."""
        self._writable = not read_only
        self._has_warned = False
        self.record: Record | None = None
        """The record of this command on this very setup."""
        self.last_context: int | None = None
        """What this command served last time, on any setup."""
        self.elsewhere: Sequence[Attempt] = ()
        """The evidence of other placements than the present one, which is stored with it."""

    @property
    def has_same_limits(self) -> bool:
        return self.record is not None and self.record.limits_digest == self._limits_digest

    @property
    def _limits_digest(self) -> str:
        """The limits of one start can include what another server has reserved."""
        return schema.digest_of_limits(self._known.inputs.limits)

    def pin_setup(self) -> None:
        """From now on the record belongs to the present setup, whatever becomes of the command."""
        self._pinned = None
        with self._costing_a_warning("read"):
            self._pinned = self._setup()

    def recall(self) -> Record | None:
        with self._costing_a_warning("read"):
            blocking.within(state.TIMEOUT_S, self._load)
            self._drop_old_cuts()
        self._known.recall(self.record)
        return self.record

    def forget(self) -> None:
        self.record, self.elsewhere = None, ()
        self._known.recall(None)

    def is_outdated(self) -> bool:
        """Behind `uv run`, an upgrade shows only once the engine has started."""
        then = self.record and versions.parse(self.record.engine_version)
        return bool(then and self._known.workload.version not in (None, then))

    def keep(self, evidence: Sequence[Attempt], verified: Attempt | None = None) -> None:
        with self._costing_a_warning("written"):
            self._keep([*self.elsewhere, *(one for one in evidence if one.is_lasting)], verified)

    def _drop_old_cuts(self) -> None:
        if (record := self.record) is None:
            return
        now = time.time()
        # Ranks that did not start on more GPUs are tried again after the same time.
        recent = [a for a in record.attempts if not (a.blames_ranks and crashes.is_old(a, now))]
        left = crashes.without_old_cuts(recent, now)
        self.record = replace(record, attempts=left)
        if left is not recent:
            self._warn(
                f"the last crash while serving is over {crashes.OLD_DAYS} days old, "
                "so this start goes without the reductions that followed it"
            )

    def _keep(self, evidence: Sequence[Attempt], verified: Attempt | None) -> None:
        old = self.record or Record((), {})
        record = replace(
            old,
            command=command_text.masked(self._argv),
            setup=self._setup().facts,
            attempts=[self._stored(attempt) for attempt in evidence],
            engine_version=self._known.workload.version_text,
            time=time.time(),
            masking=state.MASKING,
        )
        if verified:
            # `auto` gives more after a warm start than a cold one. Only the less is a promise.
            before = next((a for a in reversed(old.attempts) if a.verified), None)
            alike = (
                before
                and before.changes == verified.changes
                and same_free_memory(before.device, verified.device)
            )
            context = min(
                filter(None, [verified.context, old.context if alike else None]), default=None
            )
            record = replace(record, context=context, limits_digest=self._limits_digest)
            self.last_context = verified.context
        self.record = record
        if self._writable and (record.attempts or old.attempts):
            blocking.within(state.TIMEOUT_S, lambda: self._save(record))

    def _save(self, record: Record) -> None:
        path = self._path(record.setup)
        records.save(path, record)
        if self._adopted and self._adopted != path:
            self._adopted.unlink(missing_ok=True)
        self._adopted = None

    def _load(self) -> None:
        setup, found = self._setup(), {}
        for path in records.paths_of_command(self._folder, self._argv):
            with contextlib.suppress(OSError, ValueError):
                found[path] = records.load(path)
        oldest_first = sorted(found, key=lambda path: found[path].time)
        served = (a.context for path in oldest_first for a in found[path].attempts if a.verified)
        self.last_context = next(reversed(list(served)), None)
        if not self._load_own(self._path(setup.facts)):
            earlier = {path: found[path] for path in oldest_first if found[path].masking == 1}
            self._adopted = _of_this_setup(setup, earlier)
            self.record = earlier[self._adopted] if self._adopted else None

    def _load_own(self, path: Path) -> bool:
        """Returns whether the file is there."""
        try:
            self.record = records.load(path)
        except (FileNotFoundError, NotADirectoryError):
            return False
        except state.NewerFormat as error:
            self._writable = False
            self._warn(f"{path} is left alone, and this start is not remembered: {error}")
        except ValueError as error:
            if self._writable:
                with contextlib.suppress(OSError):
                    path.replace(f"{path}.corrupt")
            fate = "is set aside" if self._writable else "is passed over"
            self._warn(f"{path} {fate}, and this start is planned afresh: {error}")
        return True

    @contextlib.contextmanager
    def _costing_a_warning(self, verb: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if isinstance(error, OSError):
                reason = error.strerror or "it does not answer"
            else:
                reason = f"{type(error).__name__}: {error}"
            if not self._has_warned:
                self._warn(
                    f"nothing is remembered, since {self._folder} cannot be {verb}: {reason}"
                )
            self._writable, self._has_warned = False, True

    def _path(self, setup: Mapping[str, Any]) -> Path:
        return records.path_of(self._folder, self._argv, setup)

    def _setup(self) -> _Setup:
        """Nothing in it names the node, so that the folder can be copied to an identical one."""
        if self._pinned:
            return self._pinned
        workload, placement = self._known.inputs.given, self._known.inputs.placement
        # An engine may show only in its log that it runs on the CPU, long after the recall.
        device = placement.device if placement.cards else memory.cpu_device()
        cpu = (
            [f"CPU, {device.total_bytes >> 30} GiB, limit {device.limit_bytes}"]
            if device and device.is_cpu
            else []
        )
        configuration, more = _configuration(workload)
        masked = text.mask(configuration, workload.secrets())
        facts = {
            "engine_version": self._known.installed_version,
            "model": schema.digest(
                [workload.model.revision, workload.model.weights_bytes, workload.model.config]
            ),
            "devices": cpu or [gpu.kind for gpu in placement.cards],
            "driver": next((gpu.driver for gpu in placement.cards), None),
            "configuration": schema.digest(masked),
        }
        if self._chosen_among:
            facts["chosen_among"] = self._chosen_among
        if more:
            facts["more_configuration"] = schema.digest(text.mask(more, workload.secrets()))
        return _Setup(facts, holds_secret=masked != configuration)

    @functools.cached_property
    def _chosen_among(self) -> list[str]:
        """This is first read before any GPU is chosen, while all the visible ones are known."""
        cards = self._known.inputs.machine.cards if self._known.options.choose_gpus else ()
        return sorted({card.kind for card in cards or () if not card.error})

    def _stored(self, attempt: Attempt) -> Attempt:
        secrets, repairs = self._known.inputs.given.secrets(), attempt.repairs
        rejections = (tuple(text.mask(line, secrets) for line in one) for one in repairs.rejections)
        attempt = replace(attempt, repairs=repairs._replace(rejections=tuple(rejections)))
        if attempt.failure is None:
            return attempt
        lines = tuple(advice.evidence(attempt.failure, secrets))
        return replace(
            attempt, failure=replace(attempt.failure, lines=lines, numbers=Measurements())
        )


def _configuration(workload: Workload) -> tuple[str, str]:
    """Returns the flags and variables that the first release knew, and then all others."""
    env = workload.command.env
    flags, knew = (
        workload.profile.flags,
        functools.partial(first_release.knew, workload.profile.name),
    )
    given = sorted((k, v) for k, v in workload.arguments.values.items() if not flags[k].secret)
    named = {*profiles.read("start")["variables"], *workload.profile.data.get("variables", ())}
    variables = sorted((name, env[name]) for name in named if name in env)
    known = [[pair for pair in pairs if knew(pair[0])] for pairs in (given, variables)]
    # What stands in the command line is in the record's name already.
    from_outside = [
        (key, value)
        for key, value in given
        if "config" in workload.arguments.values or flags[key].variable in env
    ]
    more = [pair for pair in (*from_outside, *variables) if not knew(pair[0])]
    return repr(known), repr(more) if more else ""


def _of_this_setup(setup: _Setup, earlier: Mapping[Path, Record]) -> Path | None:
    """Returns the newest of the first release's records that holds for this setup.

    Where the configuration holds a secret, that release may have masked it in another way. Its
    digest then cannot be taken again, and the rest of the setup decides.
    """
    keys = ["engine_version", "model", "devices", "driver"]
    for compared in [[*keys, "configuration"], *([keys] if setup.holds_secret else [])]:
        for path, record in reversed(list(earlier.items())):
            if all(record.setup.get(key) == setup.facts[key] for key in compared):
                return path
    return None
