"""scripts/check-recipes, on small recipes that are written here."""

import json
import os
import subprocess
import sys
import zipfile

import pytest
import yaml

from harness import ROOT

GIB = 2**30
DENSE = {
    "model_type": "llama",
    "architectures": ["LlamaForCausalLM"],
    "dtype": "bfloat16",
    "num_hidden_layers": 32,
    "hidden_size": 4096,
    "intermediate_size": 14336,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "vocab_size": 128256,
    "max_position_embeddings": 131072,
}
MODELS = [
    {"model": "acme/Dense-8B", "config": DENSE, "weight_bytes": 15 * GIB},
    {
        "model": "acme/Novel-8B",
        "config": {**DENSE, "model_type": "novel"},
        "weight_bytes": 15 * GIB,
    },
]
TAXONOMY = {
    "h100": {"brand": "NVIDIA", "generation": "hopper", "gpu_count": 2, "vram_gb": 160},
    "l4": {"brand": "NVIDIA", "generation": "ada", "gpu_count": 1, "vram_gb": 24},
}
STRATEGIES = {
    "single_node_tp": {"parallel_flag": "--tensor-parallel-size"},
    "single_node_dep": {"parallel_flag": "--data-parallel-size"},
}


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def sglang_recipe(card, model="acme/Dense-8B", flags="", env=None):
    command = f"sglang serve \\\n  --model-path {model} {flags}"
    return {"hw": card, "gpus": 1, "verified": "verified", "env": env or {}, "command": command}


@pytest.fixture
def check(tmp_path):
    write(tmp_path / "configs/models.jsonl", "\n".join(map(json.dumps, MODELS)))

    def run(*arguments, env=None):
        script = [sys.executable, ROOT / "scripts/check-recipes", "--commonest", "9"]
        return subprocess.run(
            [*script, *arguments, "--configs", tmp_path / "configs"],
            capture_output=True,
            text=True,
            env={**os.environ, **(env or {})},
        )

    return run


@pytest.fixture
def check_sglang(check, tmp_path):
    def run(*recipes, env=None):
        write(tmp_path / "source/sglang/cli/_commands/acme.json", json.dumps(recipes))
        return check("--sglang", tmp_path / "source", env=env)

    return run


@pytest.fixture
def check_vllm(check, tmp_path):
    def run(card, base_args=(), **fields):
        site = tmp_path / "site"
        write(site / "taxonomy.yaml", yaml.dump({"hardware_profiles": TAXONOMY}))
        for name, strategy in STRATEGIES.items():
            write(site / f"strategies/{name}.yaml", yaml.dump(strategy))
        entry = {
            "meta": {"hardware": {card: "verified"}},
            "model": {
                "model_id": "acme/Dense-8B",
                "parameter_count": "8B",
                "base_args": [*base_args],
            },
            "variants": {"default": {"precision": "bf16", "vram_minimum_gb": 16}},
            "compatible_strategies": ["single_node_tp"],
            **fields,
        }
        write(site / "models/acme/Dense-8B.yaml", yaml.dump(entry))
        return check("--vllm", site)

    return run


def test_recipe_that_fits_is_understood_and_not_harmed(check_sglang):
    result = check_sglang(sglang_recipe("h100", flags="--context-length 8192"))
    assert result.stdout.splitlines() == [
        "SGLang: 1 recipes, 1 tried, 1 understood, 0 harmed, 0 otherwise changed",
        "  1 tried with their own config and their own recorded size",
    ]
    assert result.returncode == 0


def test_refusal_is_harm(check_sglang):
    result = check_sglang(sglang_recipe("h100"), sglang_recipe("rtx3060"))
    assert "2 tried, 2 understood, 1 harmed" in result.stdout
    assert "harmed: acme.json #2 (verified) on 1xrtx3060: refused: " in result.stdout
    assert result.returncode == 1


def test_change_to_a_set_value_is_harm(check_vllm):
    result = check_vllm("l4", ["--max-model-len", 131072])
    assert "1 tried, 1 understood, 1 harmed" in result.stdout
    assert "on 1xl4: --max-model-len 131072 -> " in result.stdout
    assert result.returncode == 1


def test_auto_where_no_context_was_set_is_no_change(check_vllm):
    result = check_vllm("h100")
    assert "1 tried, 1 understood, 0 harmed, 0 otherwise changed" in result.stdout


@pytest.mark.parametrize(
    ("parts", "named"),
    [
        ({"model": "acme/Novel-8B"}, "novel"),
        ({"flags": "--made-up-flag"}, "--made-up-flag"),
        ({"env": {"SGLANG_MADE_UP": "1"}}, "SGLANG_MADE_UP"),
    ],
)
def test_what_is_not_understood_is_named_and_not_harmed(check_sglang, parts, named):
    result = check_sglang(sglang_recipe("rtx3060", **parts))
    assert "1 tried, 0 understood, 0 harmed" in result.stdout
    assert named in result.stdout.partition("not understood in 1: ")[2]


def test_variables_of_the_caller_do_not_reach_the_plan(check_sglang):
    result = check_sglang(sglang_recipe("h100"), env={"SGLANG_MADE_UP": "1"})
    assert "1 tried, 1 understood" in result.stdout


def test_missing_model_and_unknown_card_are_not_counted_as_tried(check_sglang):
    result = check_sglang(sglang_recipe("h100", "acme/Missing"), sglang_recipe("abacus"))
    assert result.stdout.splitlines() == [
        "SGLang: 2 recipes, 0 tried, 0 understood, 0 harmed, 0 otherwise changed",
        "  1 planned without a config or a size",
        "  1 skipped for their hardware: abacus",
    ]


@pytest.mark.parametrize(
    ("model", "basis", "harmed"),
    [
        ("other/Dense-8B-Instruct", "a sibling's config and a sibling's recorded size", 1),
        ("other/Dense-8B-AWQ", "a sibling's config and a computed size", 0),
    ],
)
def test_borrowed_config_and_computed_size_are_said(check_sglang, model, basis, harmed):
    """The card of 12 GiB holds the model in 4 bits, and not in 16."""
    result = check_sglang(sglang_recipe("rtx3060", model))
    assert f"1 tried, 1 understood, {harmed} harmed" in result.stdout
    assert f"  1 tried with {basis}" in result.stdout


def test_error_of_computed_sizes_is_measured(check_sglang, tmp_path):
    folder = tmp_path / "configs/acme--Tiny-2B-FP8"
    write(folder / "config.json", "{}")
    write(folder / "meta.json", json.dumps({"weight_bytes": 2_500_000_000}))
    assert "they are off by -20% to -20%" in check_sglang(sglang_recipe("h100")).stdout


def test_recipes_are_read_from_a_wheel(check, tmp_path):
    write(tmp_path / "configs/acme--Other-8B_config.json", json.dumps(DENSE))
    with zipfile.ZipFile(tmp_path / "sglang.whl", "w") as wheel:
        recipes = [sglang_recipe("h100", "acme/Other-8B")]
        wheel.writestr("sglang/cli/_commands/acme.json", json.dumps(recipes))
    result = check("--sglang", tmp_path / "sglang.whl")
    assert "1 tried with their own config and a computed size" in result.stdout


def test_site_command_has_the_flags_of_its_hardware_and_features(check_vllm):
    result = check_vllm(
        "h100",
        hardware_overrides={
            "hopper": {"extra_args": ["--for-hopper"]},
            "amd": {"extra_args": ["--for-amd"]},
        },
        features={name: {"args": [f"--for-{name}"]} for name in ("tools", "rare", "spec_decoding")},
        opt_in_features=["rare", "spec_decoding"],
    )
    assert [line for line in result.stdout.splitlines() if "not understood" in line] == [
        "  not understood in 2: the flag --for-hopper",
        "  not understood in 2: the flag --for-tools",
        "  not understood in 1: the flag --for-spec-decoding",
    ]


def test_site_command_that_exceeds_its_node_is_counted_apart(check_vllm):
    result = check_vllm(
        "h100", ["--tensor-parallel-size", 2], compatible_strategies=["single_node_dep"]
    )
    assert "1 ask for more cards than their node has" in result.stdout
    assert result.returncode == 0


def test_only_complete_commands_are_taken_from_a_guide(check_vllm):
    guide = (
        "VLLM_MADE_UP=1 vllm serve acme/Dense-8B \\\n  --seed 1\n"
        "vllm serve acme/Dense-8B --port $PORT\n"
    )
    result = check_vllm("h100", guide=guide)
    assert "vLLM guides: 1 recipes, 1 tried, 0 understood" in result.stdout
    assert "not understood in 1: the variable VLLM_MADE_UP" in result.stdout


def test_source_that_is_missing_or_empty_does_not_pass(check, check_sglang, tmp_path):
    for result in (check("--vllm", tmp_path / "missing"), check_sglang(), check()):
        assert result.returncode == 2
        assert "Traceback" not in result.stderr
