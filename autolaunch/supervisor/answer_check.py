"""Decides whether a degenerate answer is a fault, and names the settings that can cause one."""

import re

from autolaunch.core.failure import Failure
from autolaunch.core.units import MIB
from autolaunch.engines.workload import Workload
from autolaunch.probes import answers
from autolaunch.probes.client import Answer
from autolaunch.probes.prober import SECOND_PROMPT, Prober
from autolaunch.supervisor.read_ahead import load_format

# Smaller models are made for tests, and most have random weights.
_TINY_BYTES = 64 * MIB
_PLAIN_CACHE = re.compile(r"auto|bf16|bfloat16|float16|f16|f32|float32")
_OTHER_BACKENDS = ("--attention-backend", "VLLM_ATTENTION_BACKEND")


def fault(prober: Prober, answer: Answer, workload: Workload, timeout_s: float) -> Failure | None:
    interface = prober.endpoint.interface
    found = answers.degenerate(interface, answer)
    if found is None or load_format(workload) == "dummy":
        return None
    if found != answers.NAN and (workload.model.weights_bytes or _TINY_BYTES) < _TINY_BYTES:
        return None
    # A sound model may end one prompt at once, or loop on it. A broken one does so on any.
    if not answers.degenerate(interface, prober.ask(SECOND_PROMPT, timeout_s)):
        return None
    fact = f"the model answered two test prompts with {found}"
    return Failure("bad_output", (fact,), advice=_advice(workload))


def _advice(workload: Workload) -> str:
    flags, label, suspects = workload.flags, workload.label, []
    if flags.dtype in ("float16", "half") and workload.model.dtype != "float16":
        suspects.append(f"{label('dtype')} {flags.dtype}, in which this model may overflow")
    for key in ("kv_dtype", "value_dtype"):
        if (value := getattr(flags, key)) and not _PLAIN_CACHE.fullmatch(value):
            suspects.append(f"{label(key)} {value}")
    if flags.quantization:
        suspects.append(f"{label('quantization')} {flags.quantization}")
    suspects += [name for name in _OTHER_BACKENDS if workload.given(name)]
    keys = ("overrides", "rope_scaling", "rope_scale", "speculative", "draft_model")
    suspects += [label(key) for key in keys if getattr(flags, key)]
    damage = "`autolaunch doctor --checksums COMMAND` finds a damaged download"
    if suspects:
        return f"Try without these, which are known to cause that: {'; '.join(suspects)}. {damage}."
    return (
        "Known causes are damaged weights, float16 for a model that was trained in bfloat16, and "
        f"a kernel that is wrong for this GPU or quantization. {damage}."
    )
