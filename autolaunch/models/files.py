"""Finds a model in a folder, in the Hugging Face cache or on the hub, within a time limit."""

import json
import os
import re
import sys
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from autolaunch.core import blocking
from autolaunch.core.folders import IMPORT_ROOT
from autolaunch.core.units import KIB, MIB, size
from autolaunch.models import caches, gguf_model, shape, stored, weights
from autolaunch.models.shape import Model
from autolaunch.models.source import Source

TIMEOUT_S = 6
_MAX_JSON_BYTES = 64 * MIB
_MODELOPT_FILE = "hf_quant_config.json"
_FP8_CACHE = re.compile(r'"kv_cache_quant_algo": "(?:FP8|NVFP4)')
_HUB_NAME = re.compile(r"(?:\w[\w.-]*/)?\w[\w.-]*")


class Unreadable(Exception):
    pass


def read(source: Source) -> Model:
    """Never raises. If the model cannot be read, the result's `unknown` gives the reason."""
    try:
        return blocking.within(
            TIMEOUT_S + 1, lambda: _read(source) if source.gguf is None else _read_gguf(source)
        )
    except TimeoutError:
        return Model(unknown=f"its files could not be read within {TIMEOUT_S} s")
    except (Unreadable, OSError, ValueError) as error:
        return Model(unknown=str(error))
    except Exception as error:
        return Model(unknown=f"its files could not be read ({type(error).__name__})")


def folder(source: Source) -> Path | None:
    """Returns the folder that holds the model on this machine, or None."""
    local = Path(source.cwd, source.name)
    if os.path.exists(local):
        return local
    if not _HUB_NAME.fullmatch(source.name):
        return None
    revision = source.revision or "main"
    found = []
    # With a download folder, the engines still keep the config in the shared cache.
    for cache in filter(None, (source.cache, str(caches.hub_cache(source.env)))):
        repository = "models--" + source.name.replace("/", "--")
        root = Path(source.cwd, caches.expand_user(cache, source.env), repository)
        ref = root / "refs" / revision
        snapshot = root / "snapshots" / (ref.read_text().strip() if ref.is_file() else revision)
        if snapshot.is_dir():
            found.append(snapshot)
    return max(found, key=lambda path: (path / "config.json").exists(), default=None)


def weight_files(path: Path) -> list[Path]:
    indexes = {name: _json(path / name) for name in weights.INDEXES if (path / name).is_file()}
    return [path / name for name in weights.loaded_files(os.listdir(path), indexes)]


def _read(source: Source) -> Model:
    path = folder(source)
    on_hub = not os.path.exists(Path(source.cwd, source.name))
    config = weights_bytes = revision = beside = None
    elements: Mapping[str, int] = {}
    if path and (path / "config.json").is_file():
        config, revision = _json(path / "config.json"), path.name if on_hub else None
        files = weight_files(path)
        beside = _json(path / _MODELOPT_FILE) if (path / _MODELOPT_FILE).is_file() else None
        if files and all(file.is_file() for file in files):
            weights_bytes = sum(file.stat().st_size for file in files)
            elements = stored.count_elements(files)
            if isinstance(config, dict) and not Model(shape.flatten(config)).dtype:
                config["dtype"] = _dtype_in_header(files[0])
    if on_hub and weights_bytes is None:
        try:
            answer = _ask_hub(source)
            config, weights_bytes = answer["config"], answer["weights_bytes"]
            revision, elements = answer["revision"], answer["elements"]
            beside = answer.get("quantization", beside)
        except Unreadable:
            if config is None:
                raise
    if config is None:
        raise Unreadable("it has no config.json")
    if not isinstance(config, dict):
        raise Unreadable("its config.json is not a JSON object")
    outer_type = config.get("model_type")
    config = {**shape.flatten({**config, **source.overrides}), **source.overrides}
    stated = beside.get("quantization") if isinstance(beside, dict) else None
    if isinstance(stated, dict) and stated.get("quant_algo") and not Model(config).quantized:
        config["quantization_config"] = {"quant_method": "modelopt", **stated}
    try:
        unknown = None if weights_bytes else "its weight files are missing or incomplete"
        model = Model(config, weights_bytes, shape.read(config), unknown, revision)
    except shape.UnknownShape as error:
        model = Model(config, weights_bytes, None, f"its shape is unknown: {error}", revision)
    model = replace(
        model,
        outer_type=outer_type if isinstance(outer_type, str) else None,
        names_fp8_cache=_names_fp8_cache(path, beside, model, elements),
    )
    return stored.described(model, elements)


def _names_fp8_cache(
    path: Path | None, beside: object, model: Model, elements: Mapping[str, int]
) -> bool:
    """Where ModelOpt's file has not been read, this assumes the smaller cache."""
    if beside or (path and (path / "config.json").is_file()):
        return bool(_FP8_CACHE.search(json.dumps(beside)))
    is_packed = not model.quantized and not elements.keys().isdisjoint(("U8", "F8_E4M3"))
    return is_packed or "modelopt" in str(model.config.get("quantization_config"))


def _dtype_in_header(path: Path) -> str | None:
    """Returns the most common float type at the start of a safetensors header."""
    with path.open("rb") as file:
        head = file.read(64 * KIB)
    names = {b'"F32"': "float32", b'"BF16"': "bfloat16", b'"F16"': "float16"}
    commonest = max(names, key=head.count)
    return names[commonest] if commonest in head else None


def _read_gguf(source: Source) -> Model:
    path = folder(source)
    if path and path.is_file():
        return gguf_model.read(path)
    if source.name.endswith(".gguf"):
        return gguf_model.damaged(f"{source.name} does not exist")
    # Older llama.cpp builds keep all files in one cache folder of their own.
    flat = Path(source.cwd, source.cache or caches.cache_home(source.env) / "llama.cpp")
    prefix = source.name.replace("/", "_") + "_"
    found = {str(file.relative_to(path)): file for file in path.rglob("*.gguf")} if path else {}
    found = found or {
        file.name.removeprefix(prefix): file
        for file in flat.glob("*.gguf")
        if file.name.startswith(prefix)
    }
    if not (chosen := gguf_model.choose(found, source.gguf or "")):
        if found and not source.gguf:
            raise Unreadable(
                f"its default quantization, {gguf_model.DEFAULT_QUANT}, has not been downloaded "
                "yet; name a cached one as REPOSITORY:QUANT"
            )
        raise Unreadable("it has not been downloaded yet")
    projectors = (file.stat().st_size for name, file in found.items() if "mmproj" in name)
    return gguf_model.read(chosen, min(projectors, default=0))


def _ask_hub(source: Source) -> dict[str, Any]:
    env = source.env
    if not _HUB_NAME.fullmatch(source.name):
        raise Unreadable("it is neither a local folder nor a Hugging Face model name")
    if caches.uses_modelscope(env):
        raise Unreadable("it comes from ModelScope, which autolaunch does not read")
    if caches.is_offline(env):
        raise Unreadable("it is not in the cache, and Hugging Face's offline mode is on")
    request = json.dumps({"name": source.name, "revision": source.revision, "token": source.token})
    code = "import sys; sys.path[0] = sys.argv[1]; from autolaunch.models.hub import main; main()"
    answer = blocking.program([sys.executable, "-c", code, IMPORT_ROOT], env, TIMEOUT_S, request)
    if not isinstance(answer, dict):
        raise Unreadable(f"the Hugging Face Hub did not answer within {TIMEOUT_S} s")
    if "error" in answer:
        raise Unreadable(f"the request to the Hugging Face Hub failed ({answer['error']})")
    return answer


def _json(path: Path) -> Any:
    if path.stat().st_size > _MAX_JSON_BYTES:
        raise Unreadable(f"its {path.name} is larger than {size(_MAX_JSON_BYTES)}")
    try:
        return json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise Unreadable(f"its {path.name} is not valid JSON: {error}") from None
