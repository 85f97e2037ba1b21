"""A user's profile adds messages, flags and cards, and its mistakes are named by line."""

import functools
import json
import re
import signal
from types import SimpleNamespace

import pytest

import sim
from autolaunch.profiles import pattern_trial
from harness import ROOT, cli

FIVE_LINES = """\
vllm:
  causes:
    model_load:
      - text: weights server refused
        advice: Renew the lease on the weights server.
"""
LOG = b"OSError: weights server refused the connection\n"


def diagnose(*options):
    return json.loads(cli("diagnose", "--json", *options, "-", stdin=LOG).stdout)


def test_message_from_a_flag_a_variable_or_the_config_folder(tmp_path, monkeypatch):
    assert FIVE_LINES in (ROOT / "docs/profiles.md").read_text()
    path = tmp_path / "own.yaml"
    path.write_text(
        "\ufeff" + FIVE_LINES.replace("server refused", "server\xa0refused"), newline="\r\n"
    )
    assert diagnose()["cause"] == "unknown"
    assert diagnose("--profile", path)["advice"] == "Renew the lease on the weights server."
    monkeypatch.setenv("AUTOLAUNCH_PROFILE", str(path))
    assert diagnose()["cause"] == "model_load"
    monkeypatch.delenv("AUTOLAUNCH_PROFILE")
    (tmp_path / "xdg-config/autolaunch/profiles").mkdir(parents=True)
    path.rename(tmp_path / "xdg-config/autolaunch/profiles/own.yml")
    assert diagnose()["cause"] == "model_load"


@pytest.mark.parametrize(
    "pattern", ["OSError.*connection", r"\w+:\s\w+", "E.{0,200}w.{0,200}c", r"(?:\s\w+)+$"]
)
def test_pattern_that_is_quadratic_at_worst_is_accepted(tmp_path, pattern):
    (tmp_path / "own.yaml").write_text(FIVE_LINES + f"        match: '{pattern}'")
    assert diagnose("--profile", tmp_path / "own.yaml")["cause"] == "model_load"


def test_own_wording_of_an_oom_is_repaired(rig, once, tmp_path):
    (tmp_path / "own.yaml").write_text("common: {causes: {oom: [arena is exhausted]}}")
    machine = rig(
        gpus=["H100"], faults=[sim.crash("graph", "ArenaError: arena is exhausted", launch=1)]
    )
    run = once(machine, options=["--profile", tmp_path / "own.yaml"])
    assert (run.code, run.causes) == (0, ["oom_graph"])


def test_renamed_flag_changed_default_and_new_card(rig, tmp_path):
    (tmp_path / "own.yaml").write_text("""
format: 1
vllm:
  flags: {context: {names: [--context-window >=0.36]}}
  defaults: {port: [{versions: ">=0.36", value: 8080}]}
cards:
  X24: {gib: 22, capability: 8.9}
""")

    def plan(version):
        options = ["--profile", tmp_path / "own.yaml", "--gpu", "x24", "--engine-version", version]
        found = json.loads(cli("plan", "--json", *options, "vllm", "serve", rig().model).stdout)
        return found["command"][-2], found["asked"]["port"], found["memory_gib"]["total"]

    assert plan("0.36.0") == ("--context-window", 8080, 22)
    assert plan("0.35.0") == ("--max-model-len", 8000, 22)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (
            FIVE_LINES.replace("model_load", "model_lode"),
            "line 3: model_lode is not known here; did you mean model_load?",
        ),
        (
            FIVE_LINES.replace("advice", "match").replace("Renew", "(Renew"),
            "line 5: not a regular expression",
        ),
        (FIVE_LINES.replace("text:", "unless:"), "line 4: text is missing"),
        (FIVE_LINES.replace("  causes", "\tcauses"), "line 2: not valid YAML"),
        (FIVE_LINES + FIVE_LINES, "line 6: vllm is given twice"),
        (
            "vllm:\n  harmless:\n    - Warning: disk slow\n",
            "line 3: a message that holds `: ` must be in quotes",
        ),
        ("cards:\n  X: {gib: '23,5'}", "line 2: a plain number"),
        ("vllm:\n  defaults:\n    fraction: {value: 95}", "line 3: a plain number"),
        ("format: 2", "line 1: this autolaunch reads format 1"),
        (FIVE_LINES + "        match: (a+)+$", "line 6: this regular expression could take hours"),
        (
            FIVE_LINES + "        unless: Error.*server.*refused",
            "line 6: this regular expression could take hours",
        ),
        (FIVE_LINES + "        match: " + "a" * 501, "line 6: a regular expression may have 500"),
        ("a: &a [*a]", "nested too deeply"),
        ("#" * 300_000, "larger than 256 KiB"),
    ],
    ids=range(14),
)
def test_mistake_is_named_with_its_line(tmp_path, text, said):
    (tmp_path / "own.yaml").write_text(text)
    done = cli("--profile", tmp_path / "own.yaml", "vllm", "serve", "m")
    assert done.returncode == 2 and said in done.stderr


@pytest.mark.parametrize(("power", "too_slow"), [(2, False), (3, True)])
@pytest.mark.parametrize("later_cost", [1 / 3, 3])
def test_trial_of_a_pattern_outlasts_a_change_of_the_machines_speed(
    monkeypatch, power, too_slow, later_cost
):
    for change_at in range(80):
        searches_s = []

        def search(text, searches_s=searches_s, change_at=change_at):
            cost = later_cost if len(searches_s) >= change_at else 1
            searches_s.append(cost * (len(text) / 1000) ** power)

        clock = SimpleNamespace(thread_time=functools.partial(sum, searches_s))
        compiled = SimpleNamespace(search=search)
        with monkeypatch.context() as patch:
            patch.setattr(pattern_trial, "time", clock)
            patch.setattr(signal, "setitimer", lambda *_: None)
            patch.setattr(re, "compile", lambda _, compiled=compiled: compiled)
            verdict = pattern_trial._is_too_slow("a.*b.*c")
        assert verdict == too_slow, f"the speed changed at search {change_at}"
