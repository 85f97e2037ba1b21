"""Reshapes the values that a template in the table of migrations cannot."""

import contextlib
import json
from collections.abc import Mapping
from typing import Any

from autolaunch.engines import arguments
from autolaunch.engines.workload import Workload
from autolaunch.profiles.migration_table import Entry

_ROPE_KEYS_BESIDE_THE_SCALING = ("rope_theta", "partial_rotary_factor")
_LARGEST_NUMBER = 1e15


class Obstacle(Exception):
    """A change cannot be made safely. The text says why, as a clause for the operator."""


def convert(entry: Entry, value: str, workload: Workload) -> dict[str, str]:
    """Returns what is to be set in place of the entry's `set`."""
    if entry.convert == "pairs":
        return {entry.old: pairs(value)}
    overrides = arguments.as_object("".join(workload.given("--hf-overrides") or ()))
    parameters = _rope_parameters(entry.old, value, workload.model.config, overrides)
    changed: dict[str, Any] = {"rope_parameters": parameters}
    # vLLM used to multiply these two for YaRN's longest context. Now it takes the config's.
    factor, original = map(parameters.get, ("factor", "original_max_position_embeddings"))
    is_yarn = entry.old == "--rope-scaling" and parameters["rope_type"] == "yarn"
    if is_yarn and "max_position_embeddings" not in overrides:
        original = original or workload.model.config.get("max_position_embeddings")
        parameters["original_max_position_embeddings"] = original
        longest = int(_number(str(factor), "factor") * _number(str(original), "original length"))
        changed["max_position_embeddings"] = longest
    return {f"--hf-overrides.{key}": json.dumps(new) for key, new in changed.items()}


def pairs(value: str) -> str:
    """Turns `image=2,video=1` into JSON."""
    split = (pair.partition("=") for pair in value.split(","))
    return json.dumps({key.strip().lower(): int(count) for key, _, count in split})


def _rope_parameters(
    flag: str, value: str, config: Mapping[str, Any], overrides: dict[str, Any]
) -> dict[str, Any]:
    """Builds all of `rope_parameters`, from the model's config and from the flag.

    vLLM applies this override after it has read the config, in place of the model's own. With the
    scaling alone, the model would be served with a default rope_theta, and answer wrongly.
    """
    if isinstance(overrides.get("rope_parameters"), dict):
        current = overrides["rope_parameters"]
    elif config:
        current = _own_parameters({**config, **overrides})
    else:
        raise Obstacle("the model's config could not be read")
    if any(isinstance(inner, dict) for inner in current.values()):
        raise Obstacle("this model has RoPE parameters for each type of layer")
    if flag == "--rope-theta":
        parameters = current | {"rope_theta": _number(value, "value")}
    elif scaling := arguments.as_object(value):
        kept = {key: current[key] for key in _ROPE_KEYS_BESIDE_THE_SCALING if key in current}
        parameters = kept | scaling
    else:
        raise Obstacle("its value is no JSON object")
    if "rope_theta" not in parameters:
        raise Obstacle("the model's config has no rope_theta")
    rope_type = parameters.pop("type", "default")
    return {"rope_type": rope_type, **parameters}


def _own_parameters(config: dict[str, Any]) -> dict[str, Any]:
    beside = {key: config[key] for key in _ROPE_KEYS_BESIDE_THE_SCALING if config.get(key)}
    own = arguments.as_object(config.get("rope_parameters"))
    return beside | own | arguments.as_object(config.get("rope_scaling"))


def _number(text: str, name: str) -> float:
    with contextlib.suppress(ValueError):
        if 0 < float(text) < _LARGEST_NUMBER:
            return float(text)
    raise Obstacle(f"its {name} is no positive number")
