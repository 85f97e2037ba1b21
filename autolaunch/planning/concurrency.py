"""Counts the requests that run at once, which the replicas and the cap on sequences both limit."""

import math

from autolaunch.core.settings import Settings
from autolaunch.engines.memory_model import MemoryModel
from autolaunch.engines.workload import Workload


def replicas(workload: Workload) -> int:
    """Returns how many KV caches answer behind this server's port."""
    flags = workload.flags
    if flags.dp_rank is not None:  # a balancer outside the server reaches the other ranks
        return flags.dp_local or 1
    return (flags.attention_dp or 1) * (
        1 if flags.attention_dp and flags.dp_attention else flags.dp
    )


def per_replica(requests: int, workload: Workload) -> int:
    return math.ceil(requests / replicas(workload))


def slots(memory: MemoryModel, settings: Settings) -> int:
    """Returns the most requests that one replica runs at once, however large its KV cache is."""
    return max(settings.seqs // memory.batch_ranks, 1)
