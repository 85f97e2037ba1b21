"""The planner's promises, against any sequence of failures. Seeded."""

import math
from dataclasses import replace

from hypothesis import HealthCheck, Phase, assume, given, settings
from hypothesis import strategies as st

from autolaunch.core.failure import Failure
from autolaunch.core.hardware import Gpu, Machine
from autolaunch.core.measurements import Measurements
from autolaunch.core.settings import AUTO
from autolaunch.core.units import GIB
from autolaunch.engines.recognise import recognise
from autolaunch.engines.workload import Workload
from autolaunch.messages.words import command_line
from autolaunch.models import shape
from autolaunch.planning.cache_size import PESSIMISTIC, CacheSize
from autolaunch.planning.decision import Plan, Refusal
from autolaunch.planning.evidence import Attempt
from autolaunch.planning.inputs import Inputs, Limits
from autolaunch.planning.planner import plan

seeded = settings(
    derandomize=True, deadline=None, max_examples=100, database=None, phases=[Phase.generate]
)
VERSIONS = {
    "vllm": [None, "0.8.5", "0.11.0", "0.17.1", "0.30.0", "0.35.0"],
    "sglang": [None, "0.4.10", "0.5.5", "0.5.10", "0.5.23", "1.0.1"],
    "trtllm": [None, "1.1.0", "1.3.0"],
}
FAILURES = [
    ("context_exceeds_kv", "kv_alloc"),
    ("no_kv_memory", "kv_alloc"),
    ("oom_weights", "weights"),
    ("oom_profile", "profile"),
    ("oom_profile", "warmup"),
    ("oom_kv_alloc", "kv_alloc"),
    ("oom_graph", "graph"),
    ("oom_graph", "graph_trial"),
    ("oom_serving", "serving"),
    ("pool_exhausted", "serving"),
    ("seqs_exceed_cache", "graph"),
]
GIVEN = {
    "fraction": st.sampled_from([0.3, 0.5, 0.85, 0.95, 1.0]),
    "context": st.sampled_from([1024, 8192, 32768, 1 << 20]),
    "batch_tokens": st.sampled_from([2048, 16384]),
    "seqs": st.sampled_from([8, 512]),
}


@st.composite
def commands_on_machines(draw):
    name = draw(st.sampled_from(list(VERSIONS)))
    program = {"trtllm": "trtllm-serve"}.get(name, name)
    bare = Workload(recognise([program, "serve", "model", "--port", "8001"], {}))
    flags = draw(st.fixed_dictionaries({}, optional=GIVEN))
    config = {
        "num_hidden_layers": draw(st.sampled_from([24, 36, 80])),
        "hidden_size": 4096,
        "num_attention_heads": 32,
        "num_key_value_heads": draw(st.sampled_from([2, 8, 32])),
        "dtype": "bfloat16",
        "model_type": "llama",
        "vocab_size": 150_000,
        "max_position_embeddings": draw(st.sampled_from([4096, 40960, 262144])),
    }
    total = draw(st.sampled_from([15, 22, 44, 79, 140])) * GIB
    model = shape.Model(
        config, int(total * draw(st.sampled_from([0.1, 0.5, 0.7, 0.85]))), shape.read(config)
    )
    card = Gpu(0, "card", total, int(total * draw(st.sampled_from([1, 1, 0.9, 0.6]))), (9, 0))
    workload = replace(
        Workload(bare.with_settings(flags).command),
        version_text=draw(st.sampled_from(VERSIONS[name])),
        model=draw(st.sampled_from([model, model, model, shape.Model()])),
    )
    unread = Machine(uncertain="the GPUs")
    return Inputs(workload, draw(st.sampled_from([*[Machine((card,))] * 3, unread])), Limits())


remedies = st.frozensets(st.sampled_from(["more-memory", "fp8-kv", "fp8-weights"]))
any_limits = st.builds(
    lambda **given: Limits(**given),  # Hypothesis would also draw the other fields of a NamedTuple
    min_context=st.sampled_from([None, None, 4096, 30000]),
    min_concurrency=st.sampled_from([1, 1, 4]),
    pinned=st.frozensets(st.sampled_from([*GIVEN, "eager", "graph_size"]), max_size=2),
    allowed=remedies,
    memory_bytes=st.sampled_from([None, None, 20 * GIB]),
)
any_inputs = st.builds(
    lambda one, limits: replace(one, limits=limits), commands_on_machines(), any_limits
)
# Each failure comes with the share of the estimated KV cache that its log shows, if it shows one.
failure_runs = st.lists(
    st.tuples(st.sampled_from(FAILURES), st.sampled_from([None, 0.3, 1, 1.2])),
    min_size=1,
    max_size=4,
)


def logged(memory, settings, share):
    """What the engine would log of a KV cache of this size."""
    estimate, token_bytes = memory.estimate(settings), memory.token_bytes(settings)
    if not (share and estimate and token_bytes):
        return Measurements()
    size = share * estimate.cache_bytes(settings.fraction)
    return Measurements(pool_bytes=size, pool_tokens=max(size, 0) // token_bytes)


def plans(inputs, failures):
    """Every attempt, against an engine that fails in these ways in turn, for ever."""
    evidence = []
    while isinstance(decision := plan(inputs, evidence), Plan):
        yield decision
        (cause, phase), share = failures[len(evidence) % len(failures)]
        log, failure = logged(inputs.memory, decision.settings, share), Failure(cause, (), phase)
        evidence.append(Attempt(decision.changes, log, inputs.placement.device, failure))
        assert len(evidence) < 30, "it does not end"


@seeded
@given(any_inputs, failure_runs)
def test_no_minimum_pin_or_ceiling_is_ever_broken(inputs, failures):
    limits, memory, flags = inputs.limits, inputs.memory, inputs.workload.flags.settings()
    for decision in plans(inputs, failures):
        changes = decision.changes
        assert limits.pinned.isdisjoint(
            decision.settings.changed_from(memory.settings({})).keys() & changes
        )
        if changes.get("context", AUTO) != AUTO:
            usual = min(2048, decision.wanted_context or 2048)
            assert changes["context"] >= (limits.min_context or usual)
        for key in GIVEN.keys() & flags.keys() & changes.keys():
            may_rise = key == "fraction" and "more-memory" in limits.allowed
            assert may_rise or changes[key] <= flags[key]
        assert 0 < changes.get("fraction", 1) <= 1
        assert "kv_dtype" not in changes or "fp8-kv" in limits.allowed
        assert "quantization" not in changes or "fp8-weights" in limits.allowed
        assert all(edit.reason and "{" not in edit.reason for edit in decision.edits)
        if limits.memory_bytes and (estimate := memory.estimate(decision.settings)):
            fraction = min(decision.settings.fraction, estimate.full_fraction)
            assert estimate.budget_bytes(fraction) <= limits.memory_bytes


@seeded
@given(any_inputs, failure_runs)
def test_it_ends_and_never_starts_failed_settings_again(inputs, failures):
    started = [command_line(inputs.workload.edited(d.edits)) for d in plans(inputs, failures)]
    assert len(set(started)) == len(started)


@settings(seeded, max_examples=40, suppress_health_check=[HealthCheck.filter_too_much])
@given(
    commands_on_machines(),
    st.sampled_from(FAILURES[4:7] + FAILURES[8:]),
    st.sampled_from([None, 1]),
)
def test_command_with_room_to_spare_is_repaired_after_one_memory_failure(inputs, failure, share):
    """A planner that never repairs anything would pass all the other properties."""
    device, weights = inputs.placement.device, inputs.workload.model.weights_bytes
    assume(device and weights and weights < 0.2 * device.total_bytes and inputs.workload.version)
    assume(device.total_bytes > 40 * GIB and (inputs.workload.flags.fraction or 1) > 0.4)
    attempts = plans(inputs, [(failure, share)])
    first, second = next(attempts), next(attempts)
    assert second.settings != first.settings and (
        second.settings.fraction <= first.settings.fraction
    )


@seeded
@given(commands_on_machines(), remedies)
def test_command_that_fits_on_pessimistic_estimates_is_left_alone(inputs, allowed):
    memory = inputs.memory
    settings = memory.settings({})
    estimate, context = memory.estimate(settings), CacheSize(memory).context(settings, PESSIMISTIC)
    if context is not None:
        assume(context >= settings.context and settings.fraction <= estimate.highest_fraction)
        assume(settings.context <= (memory.context_limit() or math.inf))
    else:
        assume(not (estimate or memory.context_limit()))
    decision = plan(replace(inputs, limits=Limits(allowed=allowed)), ())
    assert not isinstance(decision, Refusal) and decision.edits == ()
