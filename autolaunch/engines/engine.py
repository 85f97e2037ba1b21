"""What every engine has in common: a command, read, on a device, for a model. Pure."""

import abc
import contextlib
import functools
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

from autolaunch.core import versions
from autolaunch.core.settings import AUTO, SETTINGS, Device, Endpoint, Estimate, Settings, Values
from autolaunch.engines import arguments, command_text, costs, editing, understanding
from autolaunch.engines.recognise import Command
from autolaunch.models.files import Source
from autolaunch.models.shape import Model
from autolaunch.profiles import Profile

_PLAIN_LOADERS = (None, "auto", "hf", "safetensors", "pt", "fastsafetensors", "runai_streamer")
_FOUR_BITS = re.compile(r"(?i)fp4|int4|w4|bits\W{1,4}4")
# A larger draft may be another copy of the model, of which only the prediction layer is loaded.
_LARGEST_DRAFT_SHARE = 0.2
_SCALED_FORMATS = re.compile(r"(?i)fp8|modelopt|compressed.tensors|quark")
_ON_LOAD = "quantization on load"
_FP8_WEIGHTS_CAPABILITY, _FP8_CACHE_CAPABILITY = (8, 9), (8, 0)


@dataclass(frozen=True)
class Placement:
    gpus: int
    """On this node."""
    positions: tuple[int, ...] | None = None
    """Among the visible devices, where they are not simply the first ones."""
    ids: tuple[str, ...] | None = None
    several_nodes: bool = False
    """Other commands start other ranks, and all must agree."""
    remote: bool = False
    """This command places ranks on devices that we may not see."""
    pooled: bool = False
    """It spreads over all the devices that it may use, so their memory adds up."""


@dataclass(frozen=True)
class Engine(abc.ABC):
    command: Command
    version_text: str | None = None
    cpu_build: bool = False
    model: Model = field(default_factory=Model)
    draft: Model | None = None
    device: Device | None = None
    assumed: Values = field(default_factory=dict)
    """Read as if typed: what a log showed, or what a what-if supposes."""
    unknown_cards: str | None = None
    """Why the cards that the engine will use are not certain."""
    reading_errors: tuple[str, ...] = ()
    """What could not be read because of an error of our own."""
    guessing: bool = False
    """Estimates are made as if the command were understood."""

    refuses_long_context: ClassVar[bool] = True
    """Or else it starts with a pool smaller than its context."""
    pool_follows_context: ClassVar[bool] = False
    """The pool is as large as the context, and no fraction sizes it."""
    loses_last_lines: ClassVar[bool] = False
    """A thread writes its log, and nothing waits for that thread when it dies."""

    @abc.abstractmethod
    def placement(self) -> Placement: ...

    @abc.abstractmethod
    def settings(self, changes: Values) -> Settings:
        """What the engine runs with, given the command and these changes to it."""

    @abc.abstractmethod
    def estimate(self, settings: Settings) -> Estimate | None: ...

    @abc.abstractmethod
    def context_limit(self) -> int | None:
        """The length above which the engine certainly refuses."""

    @property
    def profile(self) -> Profile:
        return self.command.profile

    @functools.cached_property
    def version(self) -> versions.Version | None:
        return versions.parse(self.version_text)

    @functools.cached_property
    def arguments(self) -> arguments.Arguments:
        return arguments.parse(self.command, self.version)

    @functools.cached_property
    def typed(self) -> Values:
        return {**self.arguments.values, **self.assumed}

    @property
    def tp(self) -> int:
        return int(self.typed.get("tp", 1))

    @property
    def pp(self) -> int:
        return int(self.typed.get("pp", 1))

    @property
    def on_cpu(self) -> bool:
        return self.cpu_build or self.typed.get("device") == "cpu"

    @property
    def head_ranks(self) -> int:
        """The ranks that the attention heads are divided among."""
        return self.tp

    @property
    def chooses_fp8_cache(self) -> bool:
        """Where the cache's type is left at `auto`."""
        quantization = arguments.as_object(self.model.config.get("quantization_config"))
        named = quantization.get("kv_cache_scheme") or quantization.get("kv_cache_quant_algo")
        return bool(named) or self.model.names_fp8_cache

    @property
    def batch_ranks(self) -> int:
        """The engine divides the batch and the sequences that its flags give among this many."""
        return 1

    @property
    def runs_a_recipe(self) -> bool:
        """The engine will pick its own flags, but only as long as the command has none."""
        return False

    @property
    def pool_sized_last(self) -> bool:
        """The pool takes what warm-up and capture leave, so the fraction cannot help them."""
        return False

    @property
    def fits_context_itself(self) -> bool:
        return False

    @property
    def places_layers_itself(self) -> bool:
        """It leaves on the CPU whatever does not fit the GPU."""
        return False

    @functools.cached_property
    def not_understood(self) -> tuple[str, ...]:
        """Whatever keeps an estimate from being acted on, in clauses for the operator."""
        hidden_version = self.version is None and self.profile.data.get("distributions")
        clauses = [
            *self.reading_errors,
            *self.unknown_words,
            self.opaque(),
            self.unknown_family or self._unknown_size(),
            self.unknown_cards,
            f"the version of {self.profile.title}, which cannot be read"
            if hidden_version
            else None,
        ]
        return tuple(dict.fromkeys(filter(None, clauses)))

    @property
    def understood(self) -> bool:
        return self.guessing or not self.not_understood

    @property
    def unknown_words(self) -> tuple[str, ...]:
        return understanding.unknown_words(self.command, self.version)

    @property
    def unknown_family(self) -> str | None:
        if not self.model.config:
            return f"the model ({self.model.unknown or 'the command names none'})"
        return understanding.unknown_family(self.model, is_gguf=self.pool_follows_context)

    @property
    def predictable(self) -> bool:
        """FP8 on load halves the weights near enough for a forecast, though not for a refusal."""
        halved = self.typed.get("quantization") == "fp8" and self.opaque() == _ON_LOAD
        return not self.arguments.invalid and (halved or self.opaque() is None)

    def has(self, feature: str) -> bool:
        """For arithmetic an unknown version counts as the newest; for flags, see `can_write`."""
        return self.profile.has(
            feature, self.version or versions.parse(self.profile.data.get("newest"))
        )

    def default(self, key: str) -> Any:
        return self.profile.default(
            key,
            self.version or versions.parse(self.profile.data.get("newest")),
            card=self.device.name if self.device else "",
            total_bytes=self.device.total_bytes if self.device else 0,
            cpu=self.on_cpu,
            tp=self.tp,
        )

    def label(self, key: str) -> str:
        return self.profile.flags[key].label(self.version)

    def can_write(self, key: str) -> bool:
        flag = self.profile.flags.get(key)
        if flag is None or (key in ("graph_size", "eager") and self.on_cpu):
            return False
        if (key == "graph_size" and "graph_list" in self.typed) or (
            flag.names and self.runs_a_recipe
        ):
            return False
        return bool(flag.variable or flag.words(self.version) or key in self.arguments.places)

    def needs_local_gpus(self, found: int) -> bool:
        """Whether it is sure to fail with only this many."""
        return not self.placement().remote and self.typed.get("device", "cuda") in ("cuda", "auto")

    def logged_device(self, measured: Mapping[str, float]) -> Device | None:
        """The device as the log shows it, where it cannot be read from here."""
        total = measured.get("total_bytes") or measured.get("base_bytes")
        if not total:
            return None
        whole = Device("GPU", int(total), int(total))
        free = measured.get("free_bytes") or measured.get("base_bytes") or total
        runtime = costs.runtime_bytes(whole, self.tp * self.pp)
        total = measured.get("total_bytes") or total + runtime
        return Device("GPU", int(total), int(min(free + runtime, total)))

    def fraction_scale(self, settings: Settings) -> float:
        """What the engine multiplies its fraction by, before it uses it."""
        return 1

    def as_flag(self, key: str, logged: float, settings: Settings) -> float:
        """The flag's value that makes the engine log this one."""
        return logged * self.batch_ranks if key in ("batch_tokens", "seqs") else logged

    def pins(self) -> set[str]:
        """What the command itself forbids us to change."""
        return set()

    def remedy(self, name: str) -> Values:
        """The changes that an `--allow` remedy stands for; none if it does not apply here."""
        capability = (self.device and self.device.capability) or (0, 0)
        plain_cache = self.typed.get("kv_dtype", "auto") in ("auto", "bf16", "bfloat16", "float16")
        if name == "fp8-kv" and plain_cache and capability >= _FP8_CACHE_CAPABILITY:
            if costs.cache_element_bytes(self, self.settings({})) > 1:
                # vLLM rejects e5m2 for a checkpoint whose format can hold scales for the cache.
                scaled = _SCALED_FORMATS.search(str(self.model.config.get("quantization_config")))
                e4m3 = capability >= _FP8_WEIGHTS_CAPABILITY or scaled
                return {"kv_dtype": "fp8_e4m3" if e4m3 else "fp8_e5m2"}
        elif name == "fp8-weights" and capability >= _FP8_WEIGHTS_CAPABILITY:
            if self.model.config and not self.model.quantized and "quantization" not in self.typed:
                return {"quantization": "fp8"}
        elif name == "fewer-media" and self.model.multimodal and "media" not in self.typed:
            return {"media": '{"image":1,"video":0}'}
        return {}

    def opaque(self) -> str | None:
        """What keeps memory from being told from the model's files, if anything does."""
        typed = self.typed
        for key, flag in self.profile.flags.items():
            if flag.opaque and typed.get(key) and typed[key] not in flag.unless:
                return flag.label()
        if typed.get("load_format") not in _PLAIN_LOADERS:
            return f"the value {typed['load_format']} of {self.label('load_format')}"
        if typed.get("quantization") and self.model.config:
            stored = str(self.model.config.get("quantization_config"))
            narrows = _FOUR_BITS.search(typed["quantization"]) and not _FOUR_BITS.search(stored)
            return _ON_LOAD if narrows or not self.model.quantized else None
        return None

    def endpoint(self) -> Endpoint:
        typed, key = self.typed, self.typed.get("api_key")
        socket_path = typed.get("socket")
        if socket_path and self.command.cwd != "." and not socket_path.startswith("/"):
            socket_path = f"{self.command.cwd}/{socket_path}"
        port = typed.get("port", self.default("port"))
        return Endpoint(
            typed.get("host", self.default("host")).strip("[]"),
            port,
            socket_path,
            "certificate" in typed,
            next(iter(key), None) if isinstance(key, list) else key,
            speaks="nothing" if port == 0 else "port" if typed.get("grpc") else "completions",
        )

    def source(self, key: str = "model") -> Source | None:
        typed, command = self.typed, self.command
        if not (name := typed.get(key)):
            return None
        token = typed.get("hub_token") or None
        source = Source(
            name, command.cwd, command.env, cache=typed.get("download_dir"), token=token
        )
        overrides = arguments.as_object(typed.get("overrides"))
        if rope := arguments.as_object(typed.get("rope_scaling")):
            overrides["rope_scaling"] = rope
        own = key == "model"
        return (
            replace(source, revision=typed.get("revision"), overrides=overrides) if own else source
        )

    def write(self, changes: Values) -> tuple[list[str], dict[str, str]]:
        return editing.edit(self.command, self.arguments, changes, self.version)

    @contextlib.contextmanager
    def launched(self, changes: Values) -> Iterator[tuple[list[str], dict[str, str]]]:
        """As `write`, with whatever files the command needs for as long as it runs."""
        yield self.write(changes)

    def config_edits(self, changes: Values) -> str | None:
        """What the written command needs in its config file, if it cannot say all by itself."""
        return None

    def concessions(self, settings: Settings, measured: Mapping[str, float]) -> list[str]:
        """What the engine gave up by itself."""
        return []

    def secrets(self) -> list[str]:
        found = list(command_text.secrets(self.command.argv))
        for key, flag in self.profile.flags.items():
            if flag.secret and (value := self.typed.get(key)):
                found += value if isinstance(value, list) else [value]
        return [*found, *command_text.secrets_in_variables(self.command.env)]

    def token_bytes(self, settings: Settings) -> float | None:
        """What one token takes of the pool, on one device."""
        if self.model.shape is None:
            return None
        return sum(cost for cost, _ in costs.cache_groups(self, settings))

    def pooled_token_bytes(self, settings: Settings) -> float:
        """What one more token of a long request takes: its layers with a window take no more."""
        short, long = (self.request_bytes(settings, n << 20) or n for n in (1, 2))
        return (long - short) / (1 << 20) or self.token_bytes(settings) or 1

    def request_bytes(self, settings: Settings, context: int) -> float | None:
        token_bytes = self.token_bytes(settings)
        return token_bytes and token_bytes * context

    def measured_pool_bytes(
        self, settings: Settings, measured: Mapping[str, float]
    ) -> float | None:
        return settings.pool_bytes or measured.get("pool_bytes")

    def served_context(self, advertised: int | None, measured: Mapping[str, float]) -> int | None:
        """The length that counts: the smaller of what is advertised and what the pool holds."""
        known = [measured.get("fitted_context"), advertised or measured.get("context")]
        if not self.refuses_long_context:
            known.append(measured.get("pool_tokens"))
        least = min((value for value in known if value), default=math.inf)
        return None if least == math.inf else int(least)

    def _unknown_size(self) -> str | None:
        model, draft = self.model, self.draft
        if model.unknown or model.files_disagree:
            return f"the model's size ({model.unknown or model.files_disagree})"
        if draft and draft.shape and model.shape:
            is_heavy = (draft.weights_bytes or 0) > _LARGEST_DRAFT_SHARE * (
                model.weights_bytes or 0
            )
            if is_heavy or draft.shape.layers >= model.shape.layers:
                return "how much of the draft model is loaded"
        return None

    def _states_one_length(self, keys: Sequence[str]) -> bool:
        """A config with code of its own, or two lengths, may be read otherwise by the engine."""
        config = self.model.config
        return (
            "auto_map" not in config and len({str(config[k]) for k in keys if config.get(k)}) == 1
        )

    def _given(self, changes: Values, **defaults: Any) -> Settings:
        typed = {key: self.typed[key] for key in SETTINGS if key in self.typed}
        if typed.get("context") == AUTO and not self.refuses_long_context:
            del typed["context"]
        return Settings(**{**defaults, **typed, **changes})
