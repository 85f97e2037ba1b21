"""Says what would stop a full KV cache from preempting requests."""

import math

from autolaunch.core.causes import CONTEXT_STEP
from autolaunch.core.events import Preemptions
from autolaunch.engines.memory_model import MemoryModel
from autolaunch.messages.words import count, listed
from autolaunch.planning.evidence import Attempt

_UNPREEMPTED_SHARE, _LEAST_USEFUL_CONTEXT = 0.75, 2048


def advice(memory: MemoryModel, served: Attempt, event: Preemptions) -> str:
    workload, settings = memory.workload, memory.settings(served.changes)
    tokens, running, cures = served.measured.pool_tokens, int(event.running or 0), []
    if (fp8 := memory.remedy("fp8-kv")) and "kv_dtype" not in served.changes:
        doubled = f" to about {2 * tokens:,.0f} tokens" if tokens else ""
        flag = f"{workload.label('kv_dtype')} {fp8['kv_dtype']}"
        cures.append(f"{flag}, which doubles the KV cache{doubled}")
    # As many as run now are too many, since they go on growing. If the engine does not say how many
    # run, the advice is the number of full-length requests that fit.
    full_length = (tokens or 0) / (served.context or math.inf)
    seqs = int(running * _UNPREEMPTED_SHARE or full_length)
    if 0 < seqs < settings.seqs:
        cures.append(f"{workload.label('seqs')} {seqs}, so that the other requests wait their turn")
    context = int((tokens or 0) / max(running, 1)) // CONTEXT_STEP * CONTEXT_STEP
    if running and _LEAST_USEFUL_CONTEXT <= context < (served.context or 0):
        cures.append(
            f"{workload.label('context')} {context}, which always fits {count(running, 'request')} "
            "but rejects longer ones"
        )
    can_split = "tp" in workload.profile.flags and not workload.on_cpu
    doubled = f", with {workload.label('tp')} {2 * workload.flags.tp}" if can_split else ""
    cures.append("more memory" if workload.on_cpu else f"twice the GPUs{doubled}")
    beside = f", with {running} running" if running else ""
    return (
        f"the KV cache is full, which lowers throughput: {event.preempted:,} requests were "
        f"preempted in {event.seconds} s{beside}. Try, in this order: {listed(cures)}"
    )
