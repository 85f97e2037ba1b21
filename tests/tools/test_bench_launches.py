"""The launches benchmark measures what real processes do."""

from dataclasses import replace

import pytest

from benchmarks.launches import end_to_end, figures, fleet, oracle, ours, rivals
from benchmarks.launches.__main__ import in_process
from benchmarks.launches.fleet import Rollout

QWEN3_8B = fleet.MODELS[2]
ON_L4 = Rollout(0, "vllm", "0.32.0", QWEN3_8B, "L4", (0,), {}, {})
ON_H100 = replace(ON_L4, card="H100")


@pytest.mark.parametrize(
    ("rollout", "late_deaths"),
    [
        (replace(ON_H100, typed={"fraction": 0.95}, hidden={"hidden_context_gib": 8}), 1),
        (replace(ON_L4, engine="sglang", version="0.5.10", typed={"fraction": 0.98}), 0),
    ],
)
def test_in_process_agrees_with_the_real_command_line(rollout, late_deaths):
    result = ours.in_process(rollout)
    assert result.context and (result.launches, result.late_deaths) == (2, late_deaths)
    assert end_to_end.autolaunch(rollout) == result


def test_rivals_on_a_context_that_does_not_fit():
    row = in_process(ON_L4)
    raw, auto, steps, memguard, _ = row.results.values()
    assert (raw.context, memguard.context, memguard.launches) == (None, None, 4)
    assert (steps.launches, steps.context) == (2, 20480)
    assert auto.launches == 1 and 20480 < auto.context < row.oracle < 40960
    assert end_to_end.rival(rivals.steps, ON_L4) == steps


def test_oracle_keeps_to_the_typed_fraction_and_the_headroom():
    most = oracle.longest_context(ON_L4)
    assert oracle.longest_context(replace(ON_L4, typed={"fraction": 0.85})) < 0.7 * most
    greedy = replace(ON_L4, typed={"fraction": 0.99}, hidden={"hidden_gib": 0.5})
    assert most < oracle.longest_context(greedy) < in_process(greedy).results[figures.OURS].context
    assert oracle.longest_context(replace(ON_L4, typed={"fraction": 0.6})) is None


@pytest.mark.parametrize("worse", [{"launches": 2}, {"context": 40000}, {"graphs": False}])
def test_working_command_that_is_made_worse_is_counted(worse):
    row = in_process(ON_H100)
    assert not row.made_worse
    results = row.results | {figures.OURS: replace(row.results[figures.OURS], **worse)}
    assert replace(row, results=results).made_worse
