"""What is to be served: a command, the engine that it starts, and the model that it loads."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from autolaunch.core import versions
from autolaunch.core.edit import Edit
from autolaunch.core.settings import Changes, Endpoint
from autolaunch.engines import adapter_for, arguments, command_text, editing, understanding
from autolaunch.engines.flags import Flags
from autolaunch.engines.recognise import Command
from autolaunch.models.shape import Model
from autolaunch.profiles import Profile

if TYPE_CHECKING:
    from autolaunch.engines.adapter import Adapter, Ranks


@dataclass(frozen=True)
class Workload:
    """The fields are what discovery has read. Everything else is derived from them."""

    command: Command
    config: Mapping[Any, Any] = field(default_factory=dict)
    """The content of the engine's own config file."""
    config_changes: tuple[str, ...] = ()
    """How `config` differs from that file after edits, as clauses for the operator."""
    keys_in_file: tuple[str, ...] = field(default=(), repr=False)
    version_text: str | None = None
    python: str | None = None
    """The interpreter in whose environment the engine is installed."""
    platform: str | None = None
    """What the engine is built for, such as "cuda" or "rocm", where its files tell."""
    cpu_build: bool = False
    declared_flags: frozenset[str] | None = None
    """The installed engine's own flags, which are read only if the command has a doubtful one."""
    model: Model = field(default_factory=Model)
    draft: Model | None = None
    uses_aiter: bool = False
    has_fixed_cache: bool = False
    """These two are choices that the engine makes by itself, and that only its log shows."""
    recipe_is_written_out: bool = False
    reading_errors: tuple[str, ...] = ()
    """What could not be read because of an error of our own."""

    @property
    def profile(self) -> Profile:
        return self.command.profile

    @functools.cached_property
    def adapter(self) -> "Adapter":
        return adapter_for(self.profile.name)

    @functools.cached_property
    def version(self) -> versions.Version | None:
        return versions.parse(self.version_text)

    @functools.cached_property
    def arguments(self) -> arguments.Arguments:
        return self.adapter.parse(self)

    @functools.cached_property
    def flags(self) -> Flags:
        return self.adapter.flags(self)

    @functools.cached_property
    def ranks(self) -> "Ranks":
        return self.adapter.ranks(self)

    @property
    def endpoint(self) -> Endpoint:
        return self.adapter.endpoint(self)

    @functools.cached_property
    def on_cpu(self) -> bool:
        return self.cpu_build or self.adapter.asks_for_cpu(self)

    @functools.cached_property
    def opaque(self) -> str | None:
        """Names what keeps the engine's memory from being told from the model's files, if any."""
        return self.adapter.opaque(self)

    @functools.cached_property
    def unknown_words(self) -> tuple[str, ...]:
        return self.adapter.unknown_words(self)

    @functools.cached_property
    def not_understood(self) -> tuple[str, ...]:
        return understanding.not_understood(self)

    def has(self, feature: str) -> bool:
        return self.adapter.has(self, feature)

    def label(self, key: str) -> str:
        """Returns the flag's name as this version of the engine spells it."""
        flag, in_config = self.profile.flags[key], self.profile.data.get("config_keys", {})
        return flag.label(self.version) if flag.names else in_config.get(key, flag.label())

    def can_write(self, key: str) -> bool:
        return self.adapter.can_write(self, key)

    def given(self, target: str) -> tuple[str, ...] | None:
        """Returns the words after a flag, or a variable's value, or None if it is not set."""
        if target.startswith("-") or target in self.profile.flags:
            return self.arguments.words.get(arguments.identify(target, self.profile, self.version))
        return (self.command.env[target],) if target in self.command.env else None

    def edited(self, edits: Sequence[Edit]) -> "Workload":
        return editing.apply(self, edits)

    def with_settings(self, changes: Changes) -> "Workload":
        return self.edited([Edit.set(key, value) for key, value in changes.items()])

    def secrets(self) -> list[str]:
        found = [*command_text.secrets(self.command.argv), *self.adapter.api_keys(self)]
        for key, flag in self.profile.flags.items():
            if flag.secret and (value := self.arguments.values.get(key)):
                found += value if isinstance(value, list) else [value]
        return [*found, *command_text.secrets_in_variables(self.command.env)]
