"""Reads how far apart the GPUs are, as `nvidia-smi topo -m` and `rocm-smi --showtopo` show it."""

import contextlib
import itertools
from collections.abc import Sequence

import pynvml

from autolaunch.core import blocking
from autolaunch.core.hardware import Gpu
from autolaunch.host import amd, gpus

_TIMEOUT_S = 5
_P2P_READ, _P2P_NVLINK = 0, 2  # nvidia-ml-py defines the first of these as a tuple
# NVML's levels run from 10, for one PCIe switch, to 50, for two CPU sockets.
_DIRECT, _ONE_NODE, _TWO_SOCKETS, _NO_PEER_ACCESS = 0, 40, 50, 100


def distances(cards: Sequence[Gpu]) -> dict[tuple[int, int], int]:
    """Returns a rank for each pair of indices, in both orders. It is empty if none can be read."""
    whole = [card for card in cards if card.instance is None]
    read = _amd if any(card.vendor == "amd" for card in whole) else _nvidia
    with contextlib.suppress(TimeoutError, pynvml.NVMLError):
        found = blocking.within(_TIMEOUT_S, lambda: read(whole)) if len(whole) > 1 else {}
        return found | {(b, a): distance for (a, b), distance in found.items()}
    return {}


def _nvidia(cards: Sequence[Gpu]) -> dict[tuple[int, int], int]:
    def distance(*pair: object) -> int:
        if gpus.optional("nvmlDeviceGetP2PStatus", *pair, _P2P_NVLINK) == 0:
            return _DIRECT
        level = gpus.optional("nvmlDeviceGetTopologyCommonAncestor", *pair)
        is_apart = gpus.optional("nvmlDeviceGetP2PStatus", *pair, _P2P_READ)
        return (_TWO_SOCKETS if level is None else int(level)) + _NO_PEER_ACCESS * bool(is_apart)

    with gpus.nvml():
        handles = {card.index: pynvml.nvmlDeviceGetHandleByIndex(card.index) for card in cards}
        pairs = itertools.combinations(handles, 2)
        return {(a, b): distance(handles[a], handles[b]) for a, b in pairs}


def _amd(cards: Sequence[Gpu]) -> dict[tuple[int, int], int]:
    linked = amd.directly_linked()
    nodes = {card.index: amd.numa_node(card.bus_id) for card in cards}
    return {
        (a, b): _DIRECT if (a, b) in linked else _ONE_NODE if nodes[a] == nodes[b] else _TWO_SOCKETS
        for a, b in itertools.combinations(nodes, 2)
    }
