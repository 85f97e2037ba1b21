"""Finding a model's files, and what they tell of its size on the GPU."""

import json
import math
import struct
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import huggingface_hub
import pytest

import gguf_files
from autolaunch.core.units import GIB
from autolaunch.models import caches, files, hub, shape
from autolaunch.models.source import Source
from published import write_model
from sim.checkpoints import MODELS, write_checkpoint

CONFIG = {
    "model_type": "qwen3",
    "torch_dtype": "bfloat16",
    "num_hidden_layers": 36,
    "hidden_size": 4096,
    "intermediate_size": 12288,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "vocab_size": 151936,
}
PARAMETERS = 8_190_735_360
WIDTHS = {"F32": 4, "BF16": 2, "F16": 2, "U8": 1, "I32": 4}


def read_shards(folder, shards, config=CONFIG, **keywords):
    """Each shard is a type and its share of the parameters."""
    (folder / "config.json").write_text(json.dumps(config))
    for number, (dtype, share) in enumerate(shards):
        elements = math.ceil(share * PARAMETERS)
        size_bytes = elements * WIDTHS[dtype]
        tensor = {"dtype": dtype, "shape": [elements], "data_offsets": [0, size_bytes]}
        header = json.dumps({"__metadata__": {}, f"w{number}": tensor}).encode()
        with open(folder / f"model-{number:05}.safetensors", "wb") as file:
            file.write(struct.pack("<Q", len(header)) + header)
            file.truncate(file.tell() + size_bytes)
    return files.read(Source(str(folder), **keywords))


@pytest.mark.parametrize(
    "variables",
    [
        {"HF_HOME": "$SCRATCH/hf"},
        {"HF_HOME": "${SCRATCH}hf/$ABSENT/$$/${"},
        {"HF_HOME": "~/hf"},
        {"HF_HOME": "/unused", "HF_HUB_CACHE": "~/$SCRATCH"},
        {"HUGGINGFACE_HUB_CACHE": "$SCRATCH/old"},
        {"XDG_CACHE_HOME": "$SCRATCH/cache"},
    ],
)
def test_cache_is_where_huggingface_hub_puts_it_for_the_engine(monkeypatch, variables):
    monkeypatch.setenv("SCRATCH", "/ours")
    env = {"HOME": "/home/engine", "SCRATCH": "/scratch", **variables}
    code = "from huggingface_hub import constants; print(constants.HF_HUB_CACHE)"
    theirs = subprocess.check_output([sys.executable, "-c", code], env=env, text=True)
    assert caches.hub_cache(env) == Path(theirs.strip())


@pytest.mark.parametrize(
    ("said", "shards", "expected"),
    [
        ("bfloat16", [("F32", 1)], "float32"),
        ("float32", [("BF16", 1)], "bfloat16"),
        ("bfloat16", [("F32", 0.01), ("F16", 0.99)], "float16"),
        ("bfloat16", [("F32", 0.05)] * 20, "float32"),
        ("bfloat16", [("U8", 2)], "bfloat16"),
        ("float16", [("F32", 0.01), ("I32", 0.5)], "float16"),
    ],
)
def test_stored_type_follows_the_files_and_leaves_the_config(tmp_path, said, shards, expected):
    config = CONFIG | {"torch_dtype": said}
    model = read_shards(tmp_path, shards, config)
    assert (model.stored_dtype, model.config, model.files_disagree) == (expected, config, None)


@pytest.mark.parametrize("header", [b"", b"[]", b'{"w": 1}', b'{"w": {}}', b"[" * 5000, b"\xff"])
def test_bad_header_leaves_the_type_to_the_config(tmp_path, header):
    write_model(tmp_path, CONFIG, GIB)
    (tmp_path / "model.safetensors").write_bytes(struct.pack("<Q", len(header)) + header)
    model = files.read(Source(str(tmp_path)))
    assert model.shape and model.stored_dtype == "bfloat16"


@pytest.mark.parametrize(
    ("name", "counted", "expected"),
    [
        ("model.safetensors", {"F32": PARAMETERS}, "float32"),
        ("model.safetensors", None, "bfloat16"),
        ("pytorch_model.bin", {"F32": PARAMETERS}, "bfloat16"),
    ],
)
def test_hub_tells_the_stored_type(tmp_path, monkeypatch, name, counted, expected):
    (tmp_path / "config.json").write_text(json.dumps(CONFIG))
    info = huggingface_hub.ModelInfo(
        id="a/b",
        sha="abc",
        siblings=[{"rfilename": name, "size": 4 * PARAMETERS}],
        safetensors=counted and {"parameters": counted, "total": PARAMETERS},
    )
    api = SimpleNamespace(
        model_info=lambda *_, **__: info, hf_hub_download=lambda *_, **__: tmp_path / "config.json"
    )
    monkeypatch.setattr(huggingface_hub, "HfApi", lambda token: api)
    monkeypatch.setattr(files, "_ask_hub", lambda source: hub.fetch(source.name, None, None))
    model = files.read(Source("a/b", env={"HOME": str(tmp_path)}))
    assert (model.stored_dtype, model.weights_bytes) == (expected, 4 * PARAMETERS)
    assert bool(model.files_disagree) == (expected == "bfloat16")


@pytest.mark.parametrize(
    ("shards", "overrides", "words"),
    [
        ([("U8", 4)], {}, "may hold float32"),
        ([("BF16", 2)], {}, None),
        ([("BF16", 0.7), ("F32", 0.3)], {}, "mix float32"),
        ([("U8", 0.5)], {"quantization_config": {"quant_method": "awq"}}, None),
        ([("BF16", 9)], {"num_experts": 16}, None),
        ([("BF16", 2)], {"vision_config": {"depth": 64}}, None),
    ],
)
def test_files_that_do_not_fit_the_config_are_named(tmp_path, shards, overrides, words):
    clause = read_shards(tmp_path, shards, overrides=overrides).files_disagree
    assert words in clause if words else clause is None


@pytest.mark.parametrize("name", MODELS)
def test_simulated_models_fit_their_configs(tmp_path, name):
    write_checkpoint(tmp_path / "m", MODELS[name])
    model = files.read(Source(str(tmp_path / "m")))
    assert model.shape and model.files_disagree is None


@pytest.mark.parametrize("flat", [False, True])
@pytest.mark.parametrize(
    ("cached", "wanted", "expected"),
    [
        (["m-Q8_0"], "", None),
        (["m-Q8_0"], "Q4_K_M", None),
        (["m-Q8_0", "m-Q4_K_M"], "", "m-Q4_K_M"),
        (["m-Q4_K_M"], "Q4_K", None),
        (["m-BF16"], "F16", None),
        (["m-UD-Q4_K_XL"], "q4_k_xl", "m-UD-Q4_K_XL"),
        (["eagle3-m-Q8_0", "mmproj-Q8_0", "m-Q4_0"], "Q8_0", None),
        (["dflash-m-Q8_0", "m-Q8_0"], "Q8_0", "m-Q8_0"),
        (["large-m"], "m.gguf", None),
        (["Q8_0/m"], "Q4_0/m.gguf", None),
        (["Q4_0/m", "Q8_0/m"], "Q8_0/m.gguf", "Q8_0/m"),
    ],
)
def test_only_the_file_that_llama_cpp_loads_is_sized(tmp_path, flat, cached, wanted, expected):
    sizes = {}
    for gib, name in enumerate(cached, 1):
        path = f"models--a--b-Q4_K_M-GGUF/snapshots/main/{name}.gguf"
        if flat:
            path = f"a_b-Q4_K_M-GGUF_{name.replace('/', '_')}.gguf"
        sizes[name] = gguf_files.large(tmp_path / path, gib).stat().st_size
    env = {"HOME": str(tmp_path)}
    model = files.read(Source("a/b-Q4_K_M-GGUF", env=env, cache=str(tmp_path), gguf=wanted))
    assert (model.weights_bytes, model.files_disagree) == (sizes.get(expected), None)
    assert expected or ("not been downloaded yet" in model.unknown and not model.damaged)


@pytest.mark.parametrize("error", [KeyError, TypeError, ZeroDivisionError, MemoryError])
def test_no_error_escapes_the_reading(tmp_path, monkeypatch, error):
    def fail(config):
        raise error

    monkeypatch.setattr(shape, "read", fail)
    model = read_shards(tmp_path, [("BF16", 1)])
    assert error.__name__ in model.unknown and not model.damaged
