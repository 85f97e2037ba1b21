"""What the command line says to someone who does not know it yet."""

import os

import pytest

from autolaunch.cli import SUBCOMMANDS, parser
from autolaunch.core.options import READERS, flag
from harness import cli


@pytest.mark.parametrize("name", SUBCOMMANDS)
def test_help_fits_80_columns_and_names_the_engines(name):
    said = cli(name, "--help", env={**os.environ, "COLUMNS": "80"}).stdout
    assert max(map(len, said.splitlines())) <= 80
    if name not in ("status", "forget"):
        assert all(one in said for one in ("vLLM", "SGLang", "TensorRT-LLM", "llama.cpp"))
    if name == "run":
        assert all(f"  {flag(option)} " in said for option in READERS)


def test_misplaced_option_gets_a_hint_and_still_goes_to_the_engine(rig, once):
    machine = rig(gpus=["H100"])
    run = once(machine, "--min-context", "8k")
    assert "warning: --min-context comes after the engine's name" in run.said
    assert run.events("launch")[0]["command"][-2:] == ["--min-context", "8k"]
    assert (run.code, run.causes) == (78, ["bad_arguments"])


@pytest.mark.parametrize(
    ("line", "hinted"),
    [
        ("vllm serve m --min_context=8k --once", ["--min-context", "--once"]),
        ("llama-server -m m --memory 8G", ["--memory"]),
        ("trtllm-serve m --reserve 1G", ["--reserve"]),
        ("python -m sglang.launch_server --pin x", ["--pin"]),
        ("vllm serve m --profile {} --ignore *.bin --allow x --help", []),  # abbreviations
        ("sglang serve m --engine 1", []),
        ("vllm serve m --min-context-extra 1", []),
        ("launcher --memory 8G vllm serve m", []),
        ("--engine vllm python own.py --memory 8G", []),
    ],
)
def test_hint_spares_flags_that_may_be_anothers(line, hinted, capfd):
    arguments = parser.Parser("", "", "")
    arguments.add_options()
    _, command = arguments.parse_with_command(line.split())
    assert line.endswith(" ".join(command))
    assert [said.split()[2] for said in capfd.readouterr().err.splitlines()] == hinted
