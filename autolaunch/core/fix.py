"""A way to cure a failure by changing the command, as a profile states it."""

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace

from autolaunch.core import versions
from autolaunch.core.edit import Cost, Edit
from autolaunch.core.versions import Version

SUPPLIED = frozenset(
    {
        *("server_host", "fresh_cache", "python_bin", "cuda_home", "c_compiler", "ptxas"),
        *("tp", "dividing_tp", "remaining_pp", "smaller_tp", "larger_pp", "tp_times_pp"),
        *("context", "seqs", "page_multiple"),
    }
)
"""The placeholders whose values come from the command and the machine, not from the log."""
PLACEHOLDER = re.compile(r"\{(\w{1,60})\}")
_SEARCH_PATHS = ("PATH", "LD_LIBRARY_PATH")

Given = Callable[[str], tuple[str, ...] | None]
"""Returns the words after a flag or the value of a variable, or None if the command lacks it."""


@dataclass(frozen=True)
class Fix:
    """Its edits are made together. Each names a flag, a variable or the key of a profile's flag."""

    cost: Cost
    why: str
    """It completes the sentence that starts with the edits."""
    set: tuple[tuple[str, str | bool], ...] = ()
    """A switch is set to True."""
    remove: tuple[str, ...] = ()
    append: tuple[tuple[str, str], ...] = ()
    rename: tuple[tuple[str, str], ...] = ()
    allow: str | None = None
    """The value of `--allow` that permits a fix which changes the answers."""
    engines: tuple[str, ...] = ()
    """If it is empty, the fix is for every engine."""
    versions: str = ""
    when: tuple[str, ...] = ()
    """The command must have all of these."""
    unless: tuple[str, ...] = ()
    """The command must have none of these."""
    min_gpus: int = 0

    @property
    def placeholders(self) -> frozenset[str]:
        """The names in braces that its values still hold."""
        values = (value for _, value in (*self.set, *self.append) if isinstance(value, str))
        return frozenset(name for value in values for name in PLACEHOLDER.findall(value))

    def filled(self, values: Mapping[str, str]) -> "Fix":
        """A placeholder that has no value stays as it is."""
        return replace(
            self,
            why=fill(self.why, values),
            set=tuple((k, fill(v, values) if isinstance(v, str) else v) for k, v in self.set),
            append=tuple((name, fill(value, values)) for name, value in self.append),
        )

    def is_permitted(self, allowed: Collection[str]) -> bool:
        """Whether it may be applied, with these values of `--allow`. Otherwise it is advice."""
        if self.cost is Cost.ANSWERS:
            return self.allow in allowed
        return self.cost is not Cost.SECURITY

    def applies(self, engine: str, version: Version | None, gpus: int, given: Given) -> bool:
        """A fix that removes or renames needs at least one of those names in the command."""
        taken_out = (*self.remove, *(old for old, _ in self.rename))
        return (
            engine in (self.engines or (engine,))
            and versions.within(version, self.versions)
            and gpus >= self.min_gpus
            and all(given(name) is not None for name in self.when)
            and all(given(name) is None for name in self.unless)
            and (not taken_out or any(given(name) is not None for name in taken_out))
        )

    def edits(self, given: Given) -> tuple[Edit, ...]:
        """The edits that change this command: there are none if it already has the fix."""
        reason, cost = self.why, self.cost
        found = [
            Edit("remove", name, None, reason, cost, old=" ".join(words) if words else True)
            for name in self.remove
            if (words := given(name)) is not None
        ]
        found += [
            Edit.rename(old, new, reason, cost)
            for old, new in self.rename
            if given(old) is not None
        ]
        values = [*self.set, *((name, _appended(name, more, given)) for name, more in self.append)]
        return (
            *found,
            *(
                Edit.set(name, value, reason, cost)
                for name, value in values
                if given(name) != (() if value is True else (value,))
            ),
        )


def fill(text: str, values: Mapping[str, str]) -> str:
    return PLACEHOLDER.sub(lambda match: values.get(match[1], match[0]), text)


def _appended(variable: str, more: str, given: Given) -> str:
    separator = ":" if variable in _SEARCH_PATHS else ","
    present = "".join(given(variable) or ())
    new = [one for one in more.split(separator) if one not in present.split(separator)]
    return separator.join(filter(None, [present, *new]))
