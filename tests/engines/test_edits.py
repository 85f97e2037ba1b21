"""An edit reaches a flag or a variable wherever the user put it, and changes nothing else."""

import shlex

import pytest
import yaml

from autolaunch.core.edit import Edit
from autolaunch.core.options import Options
from autolaunch.discovery.config_file import with_private_copy
from autolaunch.discovery.workload import read_command
from autolaunch.messages.words import command_line


def read(line, **env):
    return read_command(shlex.split(line), env, Options(engine_version="0.32.0"))


@pytest.mark.parametrize(
    ("flags", "edit", "edited"),
    [
        ("--a 1 --b 2", Edit.set("--a", 3), "--a 3 --b 2"),
        ("--a_b=1", Edit.set("--a-b", "x y"), "'--a_b=x y'"),
        ("--dt half", Edit.set("--dtype", "float16"), "--dt float16"),
        ("--b 2 -- x", Edit.set("--a", ("1", "2")), "--b 2 --a 1 2 -- x"),
        ("--no-enforce-eager --b 2", Edit.set("eager", True), "--b 2 --enforce-eager"),
        ("--a.x 1 --b 2 --a.y=2", Edit.set("--a", "{}"), "--b 2 --a '{}'"),
        ("--a 1 2 --b 2 --a=3", Edit.remove("--a"), "--b 2"),
        ("-tp 2 --b 2", Edit.remove("--tensor-parallel-size"), "--b 2"),
        ("--b 2", Edit.remove("--a"), "--b 2"),
        ("--a=1 --a.x 2 --b 2", Edit.rename("--a", "--c"), "--c=1 --c.x 2 --b 2"),
    ],
)
def test_flag_is_edited_in_any_spelling(flags, edit, edited):
    assert read(f"vllm serve m {flags}").edited([edit]).command.text == f"vllm serve m {edited}"


def test_switch_is_removed_without_the_model_that_follows_it():
    edit = Edit.remove("--old-switch")._replace(old=True)
    workload = read("vllm serve --old-switch m --port 1").edited([edit])
    assert (workload.command.text, workload.flags.model) == ("vllm serve m --port 1", "m")


@pytest.mark.parametrize(
    ("prefix", "edit", "edited", "env"),
    [
        ("", Edit.set("B", "x y"), "B='x y' ", {"A": "1", "B": "x y"}),
        ("env B=1 ", Edit.set("B", 2), "env B=2 ", {"A": "1", "B": "2"}),
        ("env -u B ", Edit.set("B", 2), "env -u B env B=2 ", {"A": "1", "B": "2"}),
        ("env -i ", Edit.set("B", 2), "env -i env B=2 ", {"B": "2"}),
        ("", Edit.remove("A"), "env -u A ", {}),
        ("env A=2 C=3 ", Edit.remove("A"), "env -u A env C=3 ", {"C": "3"}),
        ("", Edit.rename("A", "B"), "B=1 env -u A ", {"B": "1"}),
    ],
)
def test_variable_is_edited_for_the_engine_and_in_the_printed_line(prefix, edit, edited, env):
    workload = read(f"{prefix}vllm serve m --port 1", A="1").edited([edit])
    assert workload.command.text == f"{edited}vllm serve m --port 1"
    assert (workload.command.env, workload.flags.port) == (env, 1)


def test_flag_in_a_config_file_is_edited_in_a_private_copy(tmp_path):
    (config := tmp_path / "c.yaml").write_text(text := "swap_space: 4\nold: x\nport: 5\n")
    edits = [Edit.remove("--swap-space"), Edit.rename("--old", "--new"), Edit.set("--port", 6)]
    workload = read(f"vllm serve m --config {config}").edited(edits)
    assert f"# without swap_space in {config}; with new in place of old" in command_line(workload)
    with with_private_copy(workload) as started, open(started.flags.config) as copy:
        assert (yaml.safe_load(copy), started.flags.port) == ({"port": 5, "new": "x"}, 6)
    assert config.read_text() == text
