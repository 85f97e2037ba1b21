"""Starts that are hard to get right in few attempts. The simulator runs in this process."""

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


HEAVIER = {"hidden_weights_gib": 6.5, "hidden_gib": 4.5}
HARD_STARTS = {
    **{
        f"the logged size of the KV cache is rounded ({gib})": rollout(
            "0.11.0", "Llama-3.1-8B", "A10G", hidden_weights_gib=gib
        )
        for gib in (-0.903, -1.106, -1.25, -1.408)
    },
    "the context is cut without auto": rollout("0.8.5", "Qwen2.5-32B", "L40S", 2),
    "another process holds a third": rollout("0.17.1", "Qwen3-8B-FP8", "RTX4090", held_gib=7),
    "several allocations would fail": rollout(
        "1.0.1", "Llama-3.3-70B", "L4", 8, typed={"fraction": 0.95}
    ),
    "the KV cache is small after an OOM": rollout(
        "0.32.0", "Qwen3-32B", "H100", typed={"fraction": 0.95}, **HEAVIER
    ),
    "the context is above the model's": rollout(
        "0.5.5", "Llama-3.3-70B", "RTXPRO6000", 2, typed={"context": 262144}
    ),
    "only the leanest settings fit": rollout("0.32.0", "Llama-3.3-70B", "RTX4090", 8, held_gib=5),
    "no KV cache is expected at all": rollout(
        "0.32.0", "Llama-3.3-70B-FP8", "A10G", 4, typed={"fraction": 0.795, "context": 12288}
    ),
    "the fraction would fail after the context": rollout(
        "0.11.0", "Llama-3.3-70B", "RTX4090", 8, typed={"fraction": 0.95}
    ),
}


@pytest.mark.parametrize("name", HARD_STARTS)
def test_hard_start_serves_within_two_attempts_with_most_of_the_context_that_fits(name):
    result, said = start(HARD_STARTS[name])
    assert result.launches <= 2 and result.context, said
    assert result.context >= 0.75 * (oracle.longest_context(HARD_STARTS[name]) or 0), said


def test_taking_back_a_cut_does_not_forget_that_free_memory_was_short():
    one = rollout(
        "0.11.0", "Llama-3.3-70B", "RTX4090", 8, typed={"fraction": 0.98}, hidden_weights_gib=-0.75
    )
    result, said = start(one)
    assert result.context and sum("free_memory_short" in line for line in said) == 1


def test_kv_cache_far_below_the_minimum_is_refused_after_one_lean_attempt():
    one = rollout("0.32.0", "Qwen3-8B", "L4", hidden_weights_gib=4)
    result, said = start(one, min_context=16384)
    assert result.launches <= 2 and said[-1].startswith("exit 78")


def test_idle_request_slots_make_room_for_a_small_kv_cache():
    one = rollout("0.5.5", "Llama-3.3-70B-FP8", "L4", 4, typed={"context": 262144})
    result, said = start(one)
    assert result.launches == 1 and result.context >= 0.75 * oracle.longest_context(one)
    assert "seqs" in said[0]


@pytest.mark.parametrize(
    "typed", [{}, {"context": 262144, "seqs": 2048}], ids=["command works", "typed"]
)
def test_request_slots_are_otherwise_left_alone(typed):
    _, said = start(rollout("0.5.5", "Llama-3.1-8B", "A10G", typed=typed))
    assert len(said) == 1 and "seqs" not in said[0]


def test_batch_is_kept_if_turning_cuda_graphs_off_gives_the_minimum_context():
    result, said = start(rollout("0.35.0", "Qwen3-8B", "L4"), min_context=32768)
    assert result.context >= 32768 and "eager" in said[-1] and "batch_tokens" not in said[-1]
