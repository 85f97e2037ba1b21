"""TensorRT-LLM's arithmetic: its fraction is a share of what the profiled peak leaves.

Its settings come from flags and from a YAML file, and releases differ on which wins. A change is
therefore made in both, and the file that gets it is a private copy.
"""

import contextlib
import functools
import json
import math
import re
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path, PurePath
from typing import Any

import yaml

from autolaunch import profiles
from autolaunch.core.failure import ConfigError, UsageError
from autolaunch.core.settings import Endpoint, Estimate, Settings, Values
from autolaunch.core.units import MIB
from autolaunch.engines import arguments as reading
from autolaunch.engines import config_file, costs, understanding
from autolaunch.engines.engine import Engine, Placement
from autolaunch.engines.recognise import Command
from autolaunch.models import shape

_ONLY_IN_THE_FILE = ("graph_size", "eager", "chunked_prefill", "kv_dtype")
_OTHER_SUBCOMMANDS = ("disaggregated", "disaggregated_mpi_worker", "mm_embedding_serve")
# In the order in which trtllm-llmapi-launch reads them.
_RANK_VARIABLES = ("SLURM_PROCID", "OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMI_ID")
_ABSENT = object()


class Trtllm(Engine):
    refuses_long_context = False

    @functools.cached_property
    def arguments(self) -> reading.Arguments:
        flags = reading.parse(self.command, self.version)
        if (first := flags.values.get("model")) in _OTHER_SUBCOMMANDS:
            raise UsageError(f"`trtllm-serve {first}` is not supervised; `trtllm-serve MODEL` is")
        merged = replace(flags, values=dict(flags.values), notes=list(flags.notes))
        for key, path in self._keys.items():
            filed, typed = self._filed(key, flags.values.get("config")), flags.values.get(key)
            if filed is None and typed is not None and self._replaces_group(path, flags.values):
                del merged.values[key]
                group = path.partition(".")[0]
                merged.notes.append(f"{self.label(key)} is lost: the file's {group} replaces it")
            elif filed is not None and typed not in (None, filed):
                merged.values[key] = typed if self.has("flags_win") else filed
                merged.notes.append(self._conflict(key, typed, filed))
            elif filed is not None:
                merged.values[key] = filed
        return merged

    @property
    def unknown_words(self) -> tuple[str, ...]:
        path, known = self.typed.get("config"), profiles.read("understood/trtllm")["config"]
        in_file = understanding.unknown_keys(path or "", self._config(path), known)
        return (*super().unknown_words, *in_file)

    def has(self, feature: str) -> bool:
        candidate = re.match(r"(\d+\.\d+)\.0rc(\d{1,9})", self.version_text or "")
        if candidate and self.profile.data["features"][feature] == f">={candidate[1]}":
            return bool(int(candidate[2]) > self.profile.data["last_candidate_without"][feature])
        return super().has(feature)

    def placement(self) -> Placement:
        ranks = self.tp * self.pp * self.typed.get("context_parallel", 1)
        # Under the launcher MPI has placed the ranks, perhaps elsewhere; rank 0 drives them all.
        remote = (
            self._behind_launcher
            or self.command.env.get("TLLM_SPAWN_PROXY_PROCESS") == "1"
            or self._config(self.typed.get("config")).get("orchestrator_type") == "ray"
        )
        return Placement(min(ranks, self.typed.get("node_gpus", ranks)), remote=remote)

    def endpoint(self) -> Endpoint:
        endpoint, env = super().endpoint(), self.command.env
        rank = next((env[name] for name in _RANK_VARIABLES if env.get(name)), "0")
        if self._behind_launcher and rank != "0":  # it runs a worker, and ignores the command
            return replace(endpoint, speaks="nothing")
        has_role = self.typed.keys() & {"role", "transfer"} and endpoint.speaks == "completions"
        return replace(endpoint, speaks="health") if has_role else endpoint

    def label(self, key: str) -> str:
        flagless = key in self._keys and not self.profile.flags[key].names
        return self._keys[key] if flagless else super().label(key)

    def can_write(self, key: str) -> bool:
        if key in _ONLY_IN_THE_FILE:
            return not (key == "graph_size" and "graph_list" in self.typed)
        return super().can_write(key)

    def remedy(self, name: str) -> Values:
        return {"kv_dtype": "fp8"} if name == "fp8-kv" and super().remedy(name) else {}

    def write(self, changes: Values) -> tuple[list[str], dict[str, str]]:
        flagged = self.arguments.places.keys() | (changes.keys() - set(_ONLY_IN_THE_FILE))
        return super().write({key: value for key, value in changes.items() if key in flagged})

    @contextlib.contextmanager
    def launched(self, changes: Values) -> Iterator[tuple[list[str], dict[str, str]]]:
        if not (edits := self._edits(changes)):
            yield self.write(changes)
            return
        config = self._config(self.typed.get("config"))
        with contextlib.ExitStack() as stack:
            try:  # only its owner can read it
                copy = stack.enter_context(tempfile.NamedTemporaryFile("w", suffix=".yaml"))
                yaml.safe_dump(_overlaid(config, edits), copy, sort_keys=False)
                copy.flush()
            except OSError as error:
                raise ConfigError(f"no copy of the YAML file can be written: {error}") from None
            yield self.write({**changes, "config": copy.name})

    def config_edits(self, changes: Values) -> str | None:
        if not (edits := self._edits(changes)):
            return None
        where = self.typed.get("config") or f"a file for {self.label('config')}"
        return f"with this in {where}: {json.dumps(edits)}"

    def settings(self, changes: Values) -> Settings:
        settings = self._given(
            changes,
            fraction=self.default("fraction"),
            context=self._model_context(),
            batch_tokens=self.default("batch_tokens"),
            seqs=self.default("seqs"),
            graph_size=self.default("graph_size"),
            chunked_prefill=False,
        )
        if "graph_size" in {**self.typed, **changes}:
            return settings
        return replace(settings, graph_size=min(settings.graph_size, settings.seqs))

    def context_limit(self) -> None:
        """It shortens a context above the model's own, and starts."""

    def served_context(self, advertised: int | None, measured: Mapping[str, float]) -> int | None:
        logged = measured.get("fitted_context") or measured.get("shrunk_context")
        asked = self.typed.get("context") or measured.get("context")
        known = [logged or self.settings({}).context, asked, measured.get("pool_tokens")]
        return min((int(value) for value in known if value), default=None)

    def estimate(self, settings: Settings) -> Estimate | None:
        device, model = self.device, self.model.shape
        if device is None:
            return None
        weights = costs.weights_bytes(self, settings)
        runtime = costs.runtime_bytes(device, self.tp * self.pp)
        peak = costs.prefill_bytes(self, settings)
        state = settings.seqs * model.state_bytes / self.tp / self.pp if model else 0
        inside = peak + costs.graph_bytes(self, settings) + state
        room, spent = device.free_bytes - runtime, (weights or 0) + inside
        left = max(room - spent, MIB)
        tokens = self.typed.get("pool_tokens")
        caps = [self.typed.get("pool_cap"), tokens and self.request_bytes(settings, tokens)]
        return Estimate(
            base_bytes=left,
            runtime_bytes=runtime,
            weights_bytes=weights,
            inside_bytes=inside,
            outside_bytes=0,
            peak_bytes=peak,
            # Its overheads are those of vLLM: no published logs were fitted for this engine.
            error_bytes=2 * costs.error_bytes(self, weights, inside),
            fixed_bytes=room - left,
            pool_cap_bytes=min(filter(None, caps), default=math.inf),
        )

    @property
    def _behind_launcher(self) -> bool:
        prefix = self.command.argv[: self.command.program]
        return any(PurePath(word).name == "trtllm-llmapi-launch" for word in prefix)

    @property
    def _keys(self) -> Mapping[str, str]:
        keys: Mapping[str, str] = self.profile.data["config_keys"]
        return keys

    def _config(self, name: str | None) -> dict[Any, Any]:
        return _read(self.command, name) if name else {}

    def _filed(self, key: str, name: str | None) -> Any:
        """The file's value for a flag; None if it has none that the engine would take."""
        value: Any = self._config(name)
        for step in self._keys[key].split("."):
            value = value.get(step, _ABSENT) if isinstance(value, dict) else _ABSENT
        kind = self.profile.flags[key].type
        if key == "eager":
            return value is None or None
        if kind == "float":
            return float(value) if type(value) in (int, float) and 0 < value <= 1 else None
        if kind == "size":
            return value if type(value) is int and 0 < value < 1 << 62 else None
        if kind == "text" and self.profile.flags[key].names:
            return value if isinstance(value, str) else None
        if value is _ABSENT or value is None:
            return None
        return value if isinstance(value, str | bool) else True

    def _replaces_group(self, path: str, flags: Values) -> bool:
        group, dot, _ = path.partition(".")
        held = group in self._config(flags.get("config"))
        return bool(dot and held) and not self.has("config_merges")

    def _conflict(self, key: str, typed: object, filed: object) -> str:
        winner = "the flag" if self.has("flags_win") else "the file"
        unsure = self.version is None or (self.has("flags_win") and "rc" in str(self.version_text))
        since = " (in builds before June 2026, the file)" * unsure
        return (
            f"{self.label(key)} is {typed}, and the file's {self._keys[key]} is {filed}: "
            f"{winner} wins{since}"
        )

    def _edits(self, changes: Values) -> dict[str, Any]:
        """What flags alone would not settle on every release."""
        config, edits = self._config(self.typed.get("config")), dict[str, Any]()
        groups = {path.partition(".")[0] for k, path in self._keys.items() if k in changes}
        # A group that we add would take a typed flag's place on old releases.
        carried = {"fraction": self.typed.get("fraction")} if "kv_cache_config" in groups else {}
        for key, value in {**carried, **changes}.items():
            group, _, name = self._keys.get(key, "").partition(".")
            adds = any(self._keys[k].startswith(group) for k in _ONLY_IN_THE_FILE if k in changes)
            if key == "eager" or not (group and value and (adds or group in config)):
                continue
            edits[group] = {**edits.get(group, {}), name: value} if name else value
        return edits | ({self._keys["eager"]: None} if changes.get("eager") else {})

    def _model_context(self) -> int | None:
        config = self.model.config
        rope = reading.as_object(config.get("rope_scaling") or config.get("rope_parameters"))
        factor = rope.get("factor") or 1
        if rope.get("rope_type", rope.get("type")) in ("su", "longrope", "llama3", "yarn"):
            factor = 1
        if isinstance(factor, int | float) and 1 <= factor < 1e6:
            with contextlib.suppress(shape.UnknownShape):
                return int(shape.number(config, "max_position_embeddings") * factor)
        return None


@functools.lru_cache(maxsize=8)
def _read(command: Command, name: str) -> dict[Any, Any]:
    """Once for a command, so that every launch and every plan sees the same file."""
    return config_file.read(Path(command.cwd, name))


def _overlaid(config: Mapping[Any, Any], edits: Mapping[str, Any]) -> dict[Any, Any]:
    merged = dict(config)
    for key, value in edits.items():
        both = isinstance(value, dict) and isinstance(merged.get(key), dict)
        merged[key] = merged[key] | value if both else value
    return merged
