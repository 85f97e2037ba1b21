"""The user's command on this machine: gathers everything that the planner is given."""

import contextlib
import functools
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from autolaunch.core import own_errors
from autolaunch.core.failure import Exit, Failure, InputError, UsageError
from autolaunch.core.options import Options
from autolaunch.core.settings import SETTINGS, Device
from autolaunch.engines import arguments, engine_for, recipe, recognise
from autolaunch.engines.engine import Engine
from autolaunch.host import gpus, installation, memory
from autolaunch.host.device import pooled, tightest
from autolaunch.host.gpus import Gpu
from autolaunch.models import files
from autolaunch.planning.evidence import Refusal, Request
from autolaunch.state import location

_STOP_TIMEOUT_S = 30.0
_LOGGED_CHOICES = ("fixed_pool", "aiter")
_BEFORE_PEERS_JOIN = (None, "config", "init")


class Job:
    def __init__(self, argv: Sequence[str], env: Mapping[str, str], options: Options) -> None:
        """Raises UsageError, and ConfigError for the engine's own config file."""
        self.options = options
        self.command = recognise.recognise(argv, env, options.engine)
        self.engine: Engine = replace(engine_for(self.command), version_text=options.engine_version)
        self.request = Request(
            options.min_context,
            options.min_concurrency,
            frozenset(filter(None, map(self._pinned_setting, options.pin))),
            frozenset(options.allow),
            options.memory,
            options.reserve,
            preflight=not options.no_preflight,
        )
        self.python: str | None = None
        self.installed_version: str | None = None
        """As far as it was known before the first launch."""
        self.gpus: list[Gpu] = []
        """Those that the engine will use."""
        self.visible_gpus: int | None = None
        self.platform: str | None = None
        """What the engine is built for, such as "cuda" or "rocm", where its files tell."""
        self.has_launched = False

    def inspect(self) -> None:
        """The installed version and the model, which do not change between attempts."""
        command = self.command
        program = command.argv[command.program]
        if command.transparent or "/" in program:
            self.read_installation(program, command.env)
        self.installed_version = self.engine.version_text
        self._read_model({})

    def reread_arguments(self) -> bool:
        """Whether the engine's config file has been edited. The engine reads it at every launch."""
        before = self.engine.arguments.values
        self.command = replace(self.command)  # arguments are cached by the command's identity
        self.engine = replace(self.engine, command=self.command)
        return self.engine.arguments.values != before

    def reread_model(self) -> None:
        """The engine may have downloaded what we could not read before."""
        if self.engine.model.weights_bytes is None:
            self._read_model({"HF_HUB_OFFLINE": "1"})

    @functools.cached_property
    def state_folder(self) -> Path:
        return location.folder(self.options.state_dir, self.engine.typed.get("download_dir"))

    @property
    def program_exists(self) -> bool:
        return installation.locate(self.command.argv[0], self.command.outer_env, ".") is not None

    @property
    def ranks_elsewhere(self) -> bool:
        """Ray starts them, outside our tree and perhaps on other nodes."""
        placement = self.engine.placement()
        return placement.remote or 0 < len(self.gpus) < placement.gpus

    def works_unseen(self, phase: str | None) -> bool:
        """Whether stillness may only mean that others are at work, where we cannot watch them."""
        if self.engine.placement().several_nodes:
            return phase in _BEFORE_PEERS_JOIN
        return phase == "weights" and self.ranks_elsewhere

    @property
    def shares_host_memory(self) -> bool:
        return self.engine.on_cpu or any(gpu.unified for gpu in self.gpus)

    @property
    def grace_s(self) -> float:
        """From SIGTERM to SIGKILL, on a requested stop."""
        drain_s: float = self.engine.typed.get("drain_s", 0)
        typed_s = self.options.stop_timeout
        return max(_STOP_TIMEOUT_S, drain_s + 5) if typed_s is None else typed_s

    def status_address(self) -> tuple[str, int] | None:
        given = self.options.status_port
        if given is None:
            return None
        match = re.fullmatch(r"(?a)(?:(?:\[([\w:.%-]+)\]|([\w.-]+))?:)?(\d{1,5})", str(given))
        if not match or not 0 < int(match[3]) < 65536:
            raise UsageError(
                f"--status-port wants PORT, HOST:PORT or [IPV6]:PORT, with a port from 1 to 65535, "
                f"not {given!r}"
            )
        endpoint, port = self.engine.endpoint(), int(match[3])
        if port == endpoint.port and not endpoint.socket_path:
            raise UsageError(f"--status-port {port} is the engine's own port: choose another")
        return match[1] or match[2] or "127.0.0.1", port

    def headroom_bytes(self) -> int | None:
        """What is free on the fullest of our GPUs, while the engine runs."""
        ours = {gpu.uuid for gpu in self.gpus}
        cards = (gpus.installed(self.platform) or []) if ours else []
        devices = (one for card in cards for one in (card, *card.slices))
        return min((one.free_bytes for one in devices if one.uuid in ours), default=None)

    def read_devices(self, cards: Sequence[Gpu] | None = None) -> Device | None:
        """Reads NVML, unless the cards are given."""
        with self._reading("the GPUs"):
            self._read_devices(cards)
        return self.engine.device

    def _read_devices(self, cards: Sequence[Gpu] | None) -> None:
        engine, placement = replace(self.engine, unknown_cards=None), self.engine.placement()
        if engine.on_cpu and cards is None:
            self.gpus, self.engine = [], replace(engine, device=memory.cpu_device())
            return
        found = gpus.installed(self.platform) if cards is None else cards
        if found is None:
            if not placement.pooled:  # an engine that spreads over any cards also runs on none
                build = f"its {self.platform} build" if self.platform else "the engine"
                engine = replace(engine, unknown_cards=f"the GPUs (none for {build} can be read)")
            self.engine = engine
            return
        usable = gpus.visible(found, self.command.env) if cards is None else list(cards)
        if placement.ids:
            usable = gpus.select(usable, placement.ids)
        positions = placement.positions or range(min(placement.gpus, len(usable) + 1))
        if placement.pooled and not placement.positions:
            positions = range(len(usable))
        self.visible_gpus = len(usable)
        self.gpus = [usable[at] for at in positions if at < len(usable)]
        # Where ranks may land on other machines, our cards say nothing about theirs.
        if self.gpus and not self.ranks_elsewhere and all(gpu.total_bytes for gpu in self.gpus):
            combine = pooled if placement.pooled else tightest
            engine = replace(engine, device=combine(self.gpus))
        why = gpus.uncertain(found, self.command.env) if cards is None else None
        is_short = len(self.gpus) < placement.gpus and not placement.pooled
        if placement.remote or (is_short and not engine.needs_local_gpus(len(self.gpus))):
            why = "its ranks may run on GPUs that cannot be read from here"
        self.engine = replace(engine, unknown_cards=why and f"the GPUs ({why})")

    def missing_devices(self) -> Refusal | None:
        """Certain only where the engine is known to be a GPU build that starts every rank here."""
        engine, placement = self.engine, self.engine.placement()
        sure = self.visible_gpus is not None and engine.version and not engine.on_cpu
        if (
            not sure
            or len(self.gpus) >= placement.gpus
            or not engine.needs_local_gpus(len(self.gpus))
        ):
            return None
        reason = f"the command needs {placement.gpus} and {len(self.gpus)} can be used"
        for name, value in self.command.env.items():
            if name in ("CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"):
                reason += f" ({name}={value!r})"
        return Refusal(Failure("no_device"), Exit.ENVIRONMENT, reason)

    def write_out_recipe(self) -> bool:
        """Replaces a bare command by the one that the engine makes of it, which can be changed."""
        argv = recipe.written_out(self.command)
        if argv is None:
            return False
        self.command = recognise.recognise(argv, self.command.outer_env, self.options.engine)
        assumed = {**self.engine.assumed, "no_recipe": True}
        self.engine = replace(self.engine, command=self.command, assumed=assumed)
        self._read_model({})
        self.read_devices()
        return True

    def assume(self, measured: Mapping[str, float]) -> None:
        """Takes in the choices that the engine has logged, in this start or an earlier one."""
        facts = {key: True for key in _LOGGED_CHOICES if key in measured}
        self.engine = replace(self.engine, assumed={**self.engine.assumed, **facts})

    def learn(self, version: str | None, measured: Mapping[str, float]) -> None:
        """What the log says of the engine and the device outranks what we supposed."""
        self.assume(measured)
        engine = self.engine
        engine = replace(
            engine,
            version_text=self.options.engine_version or version or engine.version_text,
            cpu_build=engine.cpu_build or "on_cpu" in measured,
        )
        if engine.on_cpu and not (engine.device and engine.device.is_cpu):
            engine = replace(engine, device=memory.cpu_device(), unknown_cards=None)
        elif engine.device is None:
            engine = replace(engine, device=engine.logged_device(measured))
        self.engine = engine

    def _read_model(self, variables: Mapping[str, str]) -> None:
        with self._reading("the model"):
            sources = {"model": self.engine.source(), "draft": self.engine.source("draft_model")}
            if all(sources.values()) and len({one and one.name for one in sources.values()}) == 1:
                del sources[
                    "draft"
                ]  # of the model's own files, only the prediction layer is loaded
            for field, source in sources.items():
                model = source and files.read(replace(source, env={**source.env, **variables}))
                if model and (model.config or not variables):
                    found: dict[str, Any] = {field: model}
                    self.engine = replace(self.engine, **found)

    @contextlib.contextmanager
    def _reading(self, what: str) -> Iterator[None]:
        """After an error of our own the command is not understood, and is launched as given."""
        try:
            yield
        except InputError:
            raise
        except Exception as error:
            errors = (*self.engine.reading_errors, f"{what}, after {own_errors.describe(error)}")
            self.engine = replace(self.engine, reading_errors=tuple(dict.fromkeys(errors)))

    def read_installation(self, program: str, env: Mapping[str, str]) -> None:
        distributions = self.command.profile.data.get("distributions", ())
        with self._reading("the installation"):
            found = installation.inspect(program, distributions, env, self.command.cwd)
            self.python = found.python if found.version else None
            version_text = self.options.engine_version or found.version or self.engine.version_text
            cpu_build = self.engine.cpu_build or found.cpu_build
            self.engine = replace(self.engine, version_text=version_text, cpu_build=cpu_build)
            self.platform = installation.platform(self.python, found.version)

    def _pinned_setting(self, name: str) -> str | None:
        """None for a flag that is the engine's, but that we would never change."""
        engine = self.engine
        bare = name.lstrip("-")
        for flag in engine.profile.flags.values():
            if flag.variable == name:
                return flag.key
        for word in dict.fromkeys((name, f"--{bare}", f"--{bare.replace('_', '-')}", f"-{bare}")):
            if found := arguments.resolve(word, engine.profile, None):
                return found[0].key if found[0].key in SETTINGS else None
        typed = {
            word.partition("=")[0].lstrip("-") for word in self.command.argv[self.command.start :]
        }
        if bare in typed:
            return None
        ours = (engine.label(key).lstrip("-") for key in SETTINGS if key in engine.profile.flags)
        raise UsageError(
            f"--pin {name}: no such flag of {engine.profile.title} is known. "
            f"Those that autolaunch may change are {', '.join(ours)}"
        )
