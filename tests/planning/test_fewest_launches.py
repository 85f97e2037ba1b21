"""Starts that once cost a launch too many, or context. The simulator runs in this process."""

import pytest

from benchmarks.launches import fleet, oracle, ours
from benchmarks.launches.fleet import Rollout

MODELS = {model.name: model for model in fleet.MODELS}


def rollout(version, model, card, count=1, held_gib=0, typed=None, **hidden):
    engine = "vllm" if version in fleet.VERSIONS["vllm"] else "sglang"
    return Rollout(
        0, engine, version, MODELS[model], card, (held_gib,) * count, typed or {}, hidden
    )


def start(one, **options):
    said = []
    return ours.in_process(one, said.append, **options), said


@pytest.mark.parametrize("gib", [-0.903, -1.106, -1.25, -1.408])
def test_length_taken_from_a_rounded_pool_size_fits_the_pool(gib):
    result, said = start(rollout("0.11.0", "Llama-3.1-8B", "A10G", hidden_weights_gib=gib))
    assert result.launches == 2 and not any("context_exceeds_kv" in line for line in said)
    assert result.context > 38_000


def test_taking_back_a_cut_does_not_forget_that_free_memory_was_short():
    one = rollout(
        "0.11.0", "Llama-3.3-70B", "RTX4090", 8, typed={"fraction": 0.98}, hidden_weights_gib=-0.75
    )
    result, said = start(one)
    assert result.context > 90_000 and sum("free_memory_short" in line for line in said) == 1


def test_cut_without_auto_is_not_so_deep_that_it_must_be_taken_back():
    one = rollout("0.8.5", "Qwen2.5-32B", "L40S", 2)
    result, _ = start(one)
    assert result.launches == 1 and result.context > 0.85 * oracle.longest_context(one)


def test_command_that_cannot_work_is_cut_on_the_central_estimate():
    result, _ = start(rollout("0.17.1", "Qwen3-8B-FP8", "RTX4090", held_gib=7))
    assert result.launches == 1 and result.context < 40960


def test_repair_leaves_room_for_all_that_is_estimated_and_not_one_allocation():
    one = rollout("1.0.1", "Llama-3.3-70B", "L4", 8, typed={"fraction": 0.95})
    result, _ = start(one)
    assert result.launches == 2 and result.context > 25_000


def test_step_after_an_oom_leaves_half_of_a_small_pool():
    one = rollout(
        "0.32.0",
        "Qwen3-32B",
        "H100",
        typed={"fraction": 0.95},
        hidden_weights_gib=6.5,
        hidden_gib=4.5,
    )
    result, said = start(one)
    assert result.launches == 2 and result.context > 7000, said


def test_sglang_command_that_must_change_anyway_claims_what_is_safe():
    one = rollout("0.5.5", "Llama-3.3-70B", "RTXPRO6000", 2, typed={"context": 262144})
    result, _ = start(one)
    assert (result.launches, result.context) == (1, 131072)


def test_pool_far_below_the_floor_is_refused_after_one_long_shot():
    one = rollout("0.32.0", "Qwen3-8B", "L4", hidden_weights_gib=4)
    result, said = start(one, min_context=16384)
    assert result.launches <= 2 and said[-1].startswith("exit 78")


def test_starved_pool_is_not_crawled_towards_lever_by_lever():
    result, _ = start(rollout("0.32.0", "Llama-3.3-70B", "RTX4090", 8, held_gib=5))
    assert result.launches == 2 and result.context


def test_request_table_of_a_short_pool_goes_to_the_pool():
    one = rollout("0.5.5", "Llama-3.3-70B-FP8", "L4", 4, typed={"context": 262144})
    result, said = start(one)
    assert result.launches == 1 and result.context > 25_000 and "'seqs': 256" in said[0]


@pytest.mark.parametrize(
    "typed", [{}, {"context": 262144, "seqs": 2048}], ids=["command works", "typed"]
)
def test_request_table_is_otherwise_left_alone(typed):
    _, said = start(rollout("0.5.5", "Llama-3.1-8B", "A10G", typed=typed))
    assert len(said) == 1 and "seqs" not in said[0]


def test_estimate_of_no_pool_at_all_still_leaves_the_length_to_auto():
    typed = {"fraction": 0.8, "context": 12288}
    result, said = start(rollout("0.32.0", "Llama-3.3-70B-FP8", "A10G", 4, typed=typed))
    assert result.launches == 2 and result.context > 7000, said


def test_repair_of_the_length_also_lowers_a_fraction_that_would_fail_next():
    result, said = start(rollout("0.11.0", "Llama-3.3-70B", "RTX4090", 8, typed={"fraction": 0.95}))
    assert "context_exceeds_kv" in said[0] and result.launches == 2 and result.context > 70_000
