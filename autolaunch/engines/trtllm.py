"""TensorRT-LLM. Its fraction is a share of the memory that the profiled peak leaves.

Its settings come from flags and from a YAML file, and releases differ on which wins. A change is
therefore made in both, and the file that gets it is a private copy.
"""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import PurePath
from typing import Any

from autolaunch import profiles
from autolaunch.core.edit import Edit
from autolaunch.core.failure import UsageError
from autolaunch.core.measurements import Measurements
from autolaunch.core.settings import Changes, Endpoint, Settings
from autolaunch.core.units import MIB
from autolaunch.engines import arguments, costs, understanding
from autolaunch.engines.adapter import Adapter, Ranks
from autolaunch.engines.memory_model import Estimate, MemoryModel
from autolaunch.engines.workload import Workload
from autolaunch.models import shape

_ONLY_IN_THE_FILE = ("graph_size", "eager", "chunked_prefill", "kv_dtype")
_OTHER_SUBCOMMANDS = ("disaggregated", "disaggregated_mpi_worker", "mm_embedding_serve")
# trtllm-llmapi-launch reads these in this order.
_RANK_VARIABLES = ("SLURM_PROCID", "OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMI_ID")
_ABSENT = object()


class TrtllmMemory(MemoryModel):
    refuses_long_context = False

    def remedy(self, name: str) -> Changes:
        return {"kv_dtype": "fp8"} if name == "fp8-kv" and super().remedy(name) else {}

    def settings(self, changes: Changes) -> Settings:
        settings = self._settings(
            changes,
            fraction=self.default("fraction"),
            context=self.default_context(),
            batch_tokens=self.default("batch_tokens"),
            seqs=self.default("seqs"),
            graph_size=self.default("graph_size"),
            chunked_prefill=False,
        )
        if self.workload.flags.graph_size or "graph_size" in changes:
            return settings
        return replace(settings, graph_size=min(settings.graph_size, settings.seqs))

    def default_context(self) -> int | None:
        config = self.workload.model.config
        rope = arguments.as_object(config.get("rope_scaling") or config.get("rope_parameters"))
        factor = rope.get("factor") or 1
        if rope.get("rope_type", rope.get("type")) in ("su", "longrope", "llama3", "yarn"):
            factor = 1
        return shape.scaled_length(config, ["max_position_embeddings"], factor)

    def served_context(self, advertised: int | None, log: Measurements) -> int | None:
        fitted = log.fitted_context or log.shrunk_context or self.settings({}).context
        lengths = (fitted, self.workload.flags.context or log.context, log.pool_tokens)
        return min((int(length) for length in lengths if length), default=None)

    def estimate(self, settings: Settings) -> Estimate | None:
        device, model, flags = self.device, self.workload.model.shape, self.workload.flags
        if device is None:
            return None
        weights = self.weights(settings)
        runtime = costs.runtime_bytes(device, self.tp * self.pp)
        peak = costs.prefill_bytes(self, settings)
        state = settings.seqs * model.state_bytes / self.tp / self.pp if model else 0
        inside = peak + costs.graph_bytes(self, settings) + state
        room = device.free_bytes - runtime
        left = max(room - (weights.total if weights else 0) - inside, MIB)
        token_cap = flags.pool_tokens and self.request_bytes(settings, flags.pool_tokens)
        return Estimate(
            base_bytes=left,
            runtime_bytes=runtime,
            weights_bytes=weights.total if weights else None,
            inside_bytes=inside,
            outside_bytes=0,
            peak_bytes=peak,
            # Its overheads are those of vLLM: no published logs were fitted for this engine.
            error_bytes=2 * costs.error_bytes(self, weights, inside),
            fixed_bytes=room - left,
            cache_cap_bytes=min(filter(None, [flags.pool_cap, token_cap]), default=math.inf),
        )


class TrtllmAdapter(Adapter):
    memory_model = TrtllmMemory

    def parse(self, workload: Workload) -> arguments.Arguments:
        parsed = super().parse(workload)
        values, notes = parsed.values, parsed.notes
        if values.get("model") in _OTHER_SUBCOMMANDS:
            name = f"trtllm-serve {values['model']}"
            raise UsageError(f"autolaunch supervises `trtllm-serve MODEL`, but not `{name}`")
        for key, path in _config_keys(workload).items():
            in_file, in_flag = _value_in_file(workload, key), values.get(key)
            group, dot, _ = path.partition(".")
            is_replaced = dot and group in workload.config and not workload.has("config_merges")
            if in_file is None and in_flag is not None and is_replaced:
                del values[key]
                notes.append(f"{workload.label(key)} is lost: the file's {group} replaces it")
            elif in_file is not None and in_flag not in (None, in_file):
                values[key] = in_flag if workload.has("flags_win") else in_file
                conflict = f"{workload.label(key)} is {in_flag}, and the file's {path} is {in_file}"
                notes.append(f"{conflict}: {_winner(workload)}")
            elif in_file is not None:
                values[key] = in_file
        return parsed

    def has(self, workload: Workload, feature: str) -> bool:
        data = workload.profile.data
        candidate = re.match(r"(\d+\.\d+)\.0rc(\d{1,9})", workload.version_text or "")
        if candidate and data["features"][feature] == f">={candidate[1]}":
            return bool(int(candidate[2]) > data["last_candidate_without"][feature])
        return super().has(workload, feature)

    def unknown_words(self, workload: Workload) -> tuple[str, ...]:
        known = profiles.read("understood/trtllm")["config"]
        in_file = understanding.unknown_keys(workload.flags.config or "", workload.config, known)
        return (*super().unknown_words(workload), *in_file)

    def ranks(self, workload: Workload) -> Ranks:
        flags = workload.flags
        ranks = flags.tp * flags.pp * flags.context_parallel
        # Under the launcher MPI has placed the ranks, perhaps elsewhere; rank 0 drives them all.
        remote = (
            _is_behind_launcher(workload)
            or workload.command.env.get("TLLM_SPAWN_PROXY_PROCESS") == "1"
            or workload.config.get("orchestrator_type") == "ray"
        )
        return Ranks(min(ranks, flags.node_gpus or ranks), remote=remote)

    def endpoint(self, workload: Workload) -> Endpoint:
        endpoint, env, flags = super().endpoint(workload), workload.command.env, workload.flags
        rank = next((env[name] for name in _RANK_VARIABLES if env.get(name)), "0")
        if _is_behind_launcher(workload) and rank != "0":  # a worker ignores the command
            return endpoint._replace(interface="nothing")
        has_role = (flags.role or flags.transfer) and endpoint.interface == "completions"
        return endpoint._replace(interface="health") if has_role else endpoint

    def can_write(self, workload: Workload, key: str) -> bool:
        if key in _ONLY_IN_THE_FILE:
            return key != "graph_size" or workload.flags.graph_list is None
        return super().can_write(workload, key)

    def command_edits(self, workload: Workload, edits: Sequence[Edit]) -> Sequence[Edit]:
        spans = workload.arguments.spans
        return [one for one in edits if one.target not in _ONLY_IN_THE_FILE or one.target in spans]

    def config_edits(self, workload: Workload, edits: Sequence[Edit]) -> Mapping[str, Any]:
        """Returns what flags alone would not settle on every release."""
        keys, overlay = _config_keys(workload), dict[str, Any]()
        changes = {edit.target: edit.new for edit in edits if edit.action == "set"}
        groups = {path.partition(".")[0] for key, path in keys.items() if key in changes}
        # On old releases, a group that we add would take the place of the user's flag.
        carried = {"fraction": workload.flags.fraction} if "kv_cache_config" in groups else {}
        for key, value in {**carried, **changes}.items():
            group, _, name = keys.get(key, "").partition(".")
            adds = any(keys[k].startswith(group) for k in _ONLY_IN_THE_FILE if k in changes)
            if key != "eager" and group and value and (adds or group in workload.config):
                overlay[group] = {**overlay.get(group, {}), name: value} if name else value
        return overlay | ({keys["eager"]: None} if changes.get("eager") else {})


ADAPTER = TrtllmAdapter()


def _is_behind_launcher(workload: Workload) -> bool:
    prefix = workload.command.argv[: workload.command.program]
    return any(PurePath(word).name == "trtllm-llmapi-launch" for word in prefix)


def _config_keys(workload: Workload) -> Mapping[str, str]:
    keys: Mapping[str, str] = workload.profile.data["config_keys"]
    return keys


def _value_in_file(workload: Workload, key: str) -> Any:
    """Returns None if the file has no value for this flag that the engine would take."""
    value: Any = workload.config
    for step in _config_keys(workload)[key].split("."):
        value = value.get(step, _ABSENT) if isinstance(value, dict) else _ABSENT
    flag = workload.profile.flags[key]
    if key == "eager":
        return value is None or None
    if flag.type == "float":
        return float(value) if type(value) in (int, float) and 0 < value <= 1 else None
    if flag.type == "size":
        return value if type(value) is int and 0 < value < 1 << 62 else None
    if flag.type == "text" and flag.names:
        return value if isinstance(value, str) else None
    if value is _ABSENT or value is None:
        return None
    return value if isinstance(value, str | bool) else True


def _winner(workload: Workload) -> str:
    flags_win, is_candidate = workload.has("flags_win"), "rc" in str(workload.version_text)
    is_unsure = workload.version is None or (flags_win and is_candidate)
    winner = "the flag wins" if flags_win else "the file wins"
    return winner + " (in builds before June 2026, the file)" * is_unsure
