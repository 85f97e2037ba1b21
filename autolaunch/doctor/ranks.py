"""Checks what ranks need to communicate: shared memory, a network interface and peer access."""

import itertools
import os
import shutil
import socket
from collections.abc import Iterator, Sequence

import psutil
import pynvml

from autolaunch.core.hardware import Gpu
from autolaunch.core.units import GIB, size
from autolaunch.doctor import cuda
from autolaunch.host import gpus
from autolaunch.host.health import Finding, Level
from autolaunch.planning.inputs import Inputs

SHM = "/dev/shm"
_ENOUGH_SHM_BYTES = GIB
_VIRTUAL = ("lo", "docker", "veth", "br-", "virbr", "cali", "cni", "flannel")
_P2P_READ = 0  # nvidia-ml-py defines its constant as a tuple


def shared_memory(ranks: int) -> Iterator[Finding]:
    """This is never a fault, since what NCCL needs depends on its version and the topology."""
    if ranks < 2:
        return
    free_bytes = shutil.disk_usage(SHM).free if os.path.isdir(SHM) else 0
    fact = f"{SHM} has {size(free_bytes)} free"
    if free_bytes >= _ENOUGH_SHM_BYTES:
        yield Finding("ok", fact)
    else:
        fix = "Use --shm-size 16g or --ipc=host. In a pod, mount an emptyDir with medium: Memory."
        yield Finding("warning", f"{fact}, which may be too little for {ranks} ranks", fix, "shm")


def interface(inputs: Inputs) -> Iterator[Finding]:
    workload, env = inputs.workload, inputs.workload.command.env
    ranks = workload.ranks
    if workload.on_cpu or (ranks.gpus < 2 and not ranks.several_nodes):
        return
    up = _interfaces()
    fix = f"Set it to an interface that is up: {', '.join(up) or 'there is none'}."
    if wanted := env.get("NCCL_SOCKET_IFNAME"):
        if chosen := _chosen_by_nccl(wanted, up):
            yield Finding("ok", f"NCCL_SOCKET_IFNAME selects {', '.join(chosen)}")
        else:
            uses_nccl = workload.python and inputs.placement.cards and workload.flags.tp > 1
            level: Level = "fault" if uses_nccl and cuda.runs_here(workload) else "warning"
            yield Finding(level, f"NCCL_SOCKET_IFNAME={wanted} matches no interface", fix, "nccl")
    elif ranks.several_nodes:
        real = [name for name in up if not name.startswith(_VIRTUAL)]
        if len(real) > 1:
            message = f"NCCL will choose among {', '.join(real)} to reach the other nodes"
            yield Finding("warning", message, "Set NCCL_SOCKET_IFNAME on every node.", "nccl")
    gloo = env.get("GLOO_SOCKET_IFNAME")
    if gloo and not set(gloo.split(",")) <= set(up):
        message = f"GLOO_SOCKET_IFNAME={gloo} names an interface that is not up"
        yield Finding("warning", message, fix, "nccl")


def topology(cards: Sequence[Gpu]) -> Iterator[Finding]:
    cards = [card for card in cards if not card.error]
    if len(names := dict.fromkeys(card.name for card in cards)) > 1:
        message = f"the GPUs differ ({', '.join(names)}), and the smallest limits the KV cache"
        fix = "Choose identical GPUs by UUID, or by number with CUDA_DEVICE_ORDER=PCI_BUS_ID."
        yield Finding("warning", message, fix)
    indices = sorted({card.index for card in cards if card.vendor == "nvidia"})
    if len(indices) < 2:
        return
    with gpus.nvml():
        handles = {index: pynvml.nvmlDeviceGetHandleByIndex(index) for index in indices}
        status = {
            (a, b): gpus.optional("nvmlDeviceGetP2PStatus", handles[a], handles[b], _P2P_READ)
            for a, b in itertools.combinations(indices, 2)
        }
        if apart := [pair for pair, one in status.items() if one]:
            a, b = apart[0]
            meet = gpus.optional("nvmlDeviceGetTopologyCommonAncestor", handles[a], handles[b])
            sockets = ", on different CPU sockets," if meet == pynvml.NVML_TOPOLOGY_SYSTEM else ""
            others = f" ({len(apart)} of {len(status)} pairs have none)" if apart[1:] else ""
            yield Finding(
                "warning",
                f"GPUs {a} and {b}{sockets} have no peer-to-peer access{others}, so their "
                "traffic crosses host memory",
                "Choose GPUs that are close in `nvidia-smi topo -m`, or use pipeline "
                "parallelism. If the start hangs, set NCCL_P2P_DISABLE=1.",
                "nccl",
            )
        elif None not in status.values():
            yield Finding("ok", f"all {len(indices)} cards have peer-to-peer access")


def _interfaces() -> list[str]:
    states = psutil.net_if_stats()
    return [
        name
        for name, addresses in psutil.net_if_addrs().items()
        if any(one.family in (socket.AF_INET, socket.AF_INET6) for one in addresses)
        and (name not in states or "up" in states[name].flags.split(","))
    ]


def _chosen_by_nccl(wanted: str, names: Sequence[str]) -> list[str]:
    """The value lists prefixes. A leading ^ excludes them, and = after that means whole names."""
    excludes, wanted = wanted.startswith("^"), wanted.removeprefix("^")
    exact, wanted = wanted.startswith("="), wanted.removeprefix("=")
    listed = tuple(filter(None, (word.partition(":")[0] for word in wanted.split(","))))
    return [
        name
        for name in names
        if (not listed or (name in listed if exact else name.startswith(listed))) != excludes
    ]
