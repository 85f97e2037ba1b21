"""The planner's promises, against any sequence of failures. Seeded."""

import math
from dataclasses import replace

from hypothesis import Phase, assume, given, settings
from hypothesis import strategies as st

from autolaunch.core.failure import Failure
from autolaunch.core.settings import AUTO, Device
from autolaunch.core.units import GIB
from autolaunch.engines import engine_for
from autolaunch.engines.recognise import recognise
from autolaunch.messages.words import command_line
from autolaunch.models import shape
from autolaunch.planning.budget import LOW, Budget
from autolaunch.planning.evidence import Attempt, Plan, Refusal, Request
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
TYPED = {
    "fraction": st.sampled_from([0.3, 0.5, 0.85, 0.95, 1.0]),
    "context": st.sampled_from([1024, 8192, 32768, 1 << 20]),
    "batch_tokens": st.sampled_from([2048, 16384]),
    "seqs": st.sampled_from([8, 512]),
}


@st.composite
def engines(draw):
    name = draw(st.sampled_from(list(VERSIONS)))
    program = {"trtllm": "trtllm-serve"}.get(name, name)
    engine = engine_for(recognise([program, "serve", "model", "--port", "8001"], {}))
    typed = draw(st.fixed_dictionaries({}, optional=TYPED))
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
    device = Device("card", total, int(total * draw(st.sampled_from([1, 1, 0.9, 0.6]))), (9, 0))
    return replace(
        engine_for(recognise(engine.write(typed)[0], {})),
        version_text=draw(st.sampled_from(VERSIONS[name])),
        model=draw(st.sampled_from([model, model, model, shape.Model()])),
        device=draw(st.sampled_from([device, device, device, None])),
    )


requests = st.builds(
    Request,
    min_context=st.sampled_from([None, None, 4096, 30000]),
    min_concurrency=st.sampled_from([1, 1, 4]),
    pinned=st.frozensets(st.sampled_from([*TYPED, "eager", "graph_size"]), max_size=2),
    allowed=st.frozensets(st.sampled_from(["more-memory", "fp8-kv", "fp8-weights"])),
    memory_bytes=st.sampled_from([None, None, 20 * GIB]),
)


def plans(request, engine, failures):
    """Every launch, against an engine that fails in these ways in turn, for ever."""
    evidence = []
    while isinstance(decision := plan(request, engine, evidence), Plan):
        yield decision
        cause, phase = failures[len(evidence) % len(failures)]
        evidence.append(Attempt(decision.values, {}, engine.device, Failure(cause, (), phase)))
        assert len(evidence) < 30, "it does not end"


failure_runs = st.lists(st.sampled_from(FAILURES), min_size=1, max_size=4)


@seeded
@given(requests, engines(), failure_runs)
def test_no_floor_pin_or_ceiling_is_ever_broken(request, engine, failures):
    for decision in plans(request, engine, failures):
        changes = decision.values
        assert request.pinned.isdisjoint(
            k for k in changes if changes[k] != getattr(engine.settings({}), k)
        )
        if changes.get("context", AUTO) != AUTO:
            assert changes["context"] >= (request.min_context or min(2048, decision.wanted or 2048))
        for key in TYPED.keys() & engine.typed.keys() & changes.keys():
            may_rise = key == "fraction" and "more-memory" in request.allowed
            assert may_rise or changes[key] <= engine.typed[key]
        assert 0 < changes.get("fraction", 1) <= 1
        assert "kv_dtype" not in changes or "fp8-kv" in request.allowed
        assert "quantization" not in changes or "fp8-weights" in request.allowed
        if request.memory_bytes and (estimate := engine.estimate(decision.settings)):
            fraction = min(decision.settings.fraction, estimate.full_fraction)
            assert estimate.fixed_bytes + fraction * estimate.base_bytes <= request.memory_bytes


@seeded
@given(requests, engines(), failure_runs)
def test_it_ends_and_never_launches_failed_settings_again(request, engine, failures):
    launched = [command_line(engine, d.values) for d in plans(request, engine, failures)]
    assert len(set(launched)) == len(launched)


@seeded
@given(engines(), st.frozensets(st.sampled_from(["more-memory", "fp8-kv", "fp8-weights"])))
def test_command_that_fits_on_pessimistic_estimates_is_left_alone(engine, allowed):
    typed = engine.settings({})
    estimate = engine.estimate(typed)
    context = Budget(engine, ()).context(typed, LOW)
    if context is not None:
        assume(context >= typed.context and typed.fraction <= estimate.top_fraction)
        assume(typed.context <= (engine.context_limit() or math.inf))
    else:
        assume(not (estimate or engine.context_limit()))
    decision = plan(Request(allowed=allowed), engine, ())
    assert not isinstance(decision, Refusal) and decision.changes == ()
