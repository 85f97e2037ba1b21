"""How an engine reads its command, and how a change is written into it."""

import abc
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple

from autolaunch.core import versions
from autolaunch.core.edit import Edit
from autolaunch.core.settings import Endpoint
from autolaunch.engines import arguments, understanding
from autolaunch.engines.flags import Flags
from autolaunch.engines.memory_model import MemoryModel
from autolaunch.engines.workload import Workload
from autolaunch.models.source import Source

QUANTIZATION_ON_LOAD = "quantization on load"
_PLAIN_LOADERS = (None, "auto", "hf", "safetensors", "pt", "fastsafetensors", "runai_streamer")
_FOUR_BITS = re.compile(r"(?i)fp4|int4|w4|bits\W{1,4}4")


class Ranks(NamedTuple):
    """Where the command asks its ranks to run."""

    gpus: int
    """The number of GPUs on this node."""
    positions: tuple[int, ...] | None = None
    """Their positions among the visible GPUs, where they are not simply the first ones."""
    several_nodes: bool = False
    """Other commands start other ranks, and all of them must have the same settings."""
    remote: bool = False
    """This command places ranks on GPUs that we may not see."""
    spreads: bool = False
    """The engine spreads over all the GPUs that it may use, so their memory adds up."""


class Adapter(abc.ABC):
    """An adapter holds no state. Each engine overrides what it does differently."""

    memory_model: ClassVar[type[MemoryModel]]
    reads_gguf: ClassVar[bool] = False
    loses_last_lines: ClassVar[bool] = False
    """A thread writes the engine's log, and nothing waits for that thread when the engine dies."""

    @abc.abstractmethod
    def ranks(self, workload: Workload) -> Ranks: ...

    def parse(self, workload: Workload) -> arguments.Arguments:
        return arguments.parse(workload.command, workload.version, workload.config)

    def flags(self, workload: Workload) -> Flags:
        return Flags.of(workload.arguments.values)

    def has(self, workload: Workload, feature: str) -> bool:
        """A version that is not known counts as the newest."""
        newest = versions.parse(workload.profile.data.get("newest"))
        return workload.profile.has(feature, workload.version or newest)

    def asks_for_cpu(self, workload: Workload) -> bool:
        return workload.flags.device == "cpu"

    def needs_local_gpus(self, workload: Workload, found: int) -> bool:
        """Returns whether the engine is sure to fail if it finds fewer GPUs than it asks for."""
        return not workload.ranks.remote and workload.flags.device in (None, "cuda", "auto")

    def runs_a_recipe(self, workload: Workload) -> bool:
        """Returns whether the engine picks its own flags, as long as the command has none."""
        return False

    def api_keys(self, workload: Workload) -> Sequence[str]:
        key = workload.flags.api_key
        return [key] if isinstance(key, str) else key or ()

    def endpoint(self, workload: Workload) -> Endpoint:
        flags, cwd, profile = workload.flags, workload.command.cwd, workload.profile
        socket_path = flags.socket
        if socket_path and cwd != "." and not socket_path.startswith("/"):
            socket_path = f"{cwd}/{socket_path}"
        host = profile.default("host", workload.version) if flags.host is None else flags.host
        port = profile.default("port", workload.version) if flags.port is None else flags.port
        return Endpoint(
            host.strip("[]"),
            port,
            socket_path,
            tls=flags.certificate is not None,
            api_key=next(iter(self.api_keys(workload)), None),
            interface="nothing" if port == 0 else "port" if flags.grpc else "completions",
        )

    def model_source(self, workload: Workload) -> Source | None:
        flags = workload.flags
        overrides = arguments.as_object(flags.overrides)
        if rope := arguments.as_object(flags.rope_scaling):
            overrides["rope_scaling"] = rope
        source = self._source(workload, flags.model)
        return source and replace(source, revision=flags.revision, overrides=overrides)

    def draft_source(self, workload: Workload) -> Source | None:
        return self._source(workload, workload.flags.draft_model)

    def unknown_words(self, workload: Workload) -> tuple[str, ...]:
        return understanding.unknown_words(workload.command, workload.arguments)

    def opaque(self, workload: Workload) -> str | None:
        flags, model = workload.flags, workload.model
        for key, flag in workload.profile.flags.items():
            value = workload.arguments.values.get(key)
            if flag.opaque and value and value not in flag.unless:
                return flag.label()
        if flags.load_format not in _PLAIN_LOADERS:
            return f"the value {flags.load_format} of {workload.label('load_format')}"
        if flags.quantization and model.config:
            stored = str(model.config.get("quantization_config"))
            narrows = _FOUR_BITS.search(flags.quantization) and not _FOUR_BITS.search(stored)
            return QUANTIZATION_ON_LOAD if narrows or not model.quantized else None
        return None

    def pinned(self, workload: Workload) -> set[str]:
        """Returns the settings that the command itself forbids us to change."""
        return set()

    def can_write(self, workload: Workload, key: str) -> bool:
        flag = workload.profile.flags.get(key)
        if flag is None or (key in ("graph_size", "eager") and workload.on_cpu):
            return False
        if key == "graph_size" and workload.flags.graph_list is not None:
            return False
        if flag.names and self.runs_a_recipe(workload):
            return False
        return bool(
            flag.variable or flag.words(workload.version) or key in workload.arguments.spans
        )

    def command_edits(self, workload: Workload, edits: Sequence[Edit]) -> Sequence[Edit]:
        """Returns what has to change in the command line and the variables to make these edits."""
        return edits

    def config_edits(self, workload: Workload, edits: Sequence[Edit]) -> Mapping[str, Any]:
        """Returns what has to be laid over the engine's config file to make these edits."""
        return {}

    def _source(self, workload: Workload, name: str | None) -> Source | None:
        command, flags = workload.command, workload.flags
        if not name:
            return None
        token = flags.hub_token or None
        return Source(name, command.cwd, command.env, cache=flags.download_dir, token=token)
