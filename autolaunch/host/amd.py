"""Reads AMD GPUs from the files of the amdgpu driver, without any ROCm library."""

import os
import re
from dataclasses import replace
from pathlib import Path

from autolaunch.core.hardware import Gpu
from autolaunch.host import memory

ROOT = Path("/")
_KFD = "sys/class/kfd/kfd"
_PCI = "sys/bus/pci/devices"
_VRAM_USED = "mem_info_vram_used"
_FRAME_BUFFER_HEAPS = (1, 2)
_MI300A = 0x74A0
_XGMI_LINK = 11  # CRAT_IOLINK_TYPE_XGMI in the kernel's kfd_crat.h
_INTEGRATED = re.compile(r"gfx(?:90[29c]|103[356]|1103|115\d)")


def cards() -> list[Gpu]:
    """Returns the GPUs that this process may open. ROCm orders them by the driver's node number."""
    if not _may_open("dev/kfd"):
        return []
    found = filter(None, map(_read, _nodes()))
    return [replace(card, index=index) for index, card in enumerate(found)]


def directly_linked() -> set[tuple[int, int]]:
    """Returns the pairs of GPUs, by their indices in `cards`, that XGMI connects."""
    nodes = [node for node in _nodes() if _read(node)]
    indices = {int(node.name): index for index, node in enumerate(nodes)}
    return {
        (index, indices[link["node_to"]])
        for index, node in enumerate(nodes)
        for link in (_properties(one / "properties") for one in _numbered(node / "io_links"))
        if link.get("type") == _XGMI_LINK and link.get("node_to") in indices
    }


def numa_node(bus_id: str) -> str:
    return _text(ROOT / _PCI / bus_id / "numa_node")


def has_driver() -> bool:
    return os.path.isdir(ROOT / _KFD)


def is_integrated(gfx: str) -> bool:
    """Returns whether this is the integrated graphics of a desktop or laptop processor."""
    return bool(_INTEGRATED.fullmatch(gfx))


def is_on_bus(bus_id: str) -> bool:
    return os.path.isdir(ROOT / _PCI / bus_id)


def uncorrected_errors(bus_id: str) -> dict[str, int]:
    """Returns each hardware block's count of errors since the driver was loaded."""
    folder = ROOT / _PCI / bus_id / "ras"
    counts: dict[str, int] = {}
    for file in (*folder.glob("*_err_count"), *folder.glob("aca_*")):
        if (count := _properties(file).get("ue")) is not None:
            block = file.name.removesuffix("_err_count").removeprefix("aca_")
            counts[block] = max(count, counts.get(block, 0))
    return counts


def _nodes() -> list[Path]:
    return sorted(_numbered(ROOT / _KFD / "topology/nodes"), key=lambda node: int(node.name))


def _read(node: Path) -> Gpu | None:
    # In a container, the nodes of other tenants' cards are listed but cannot be read.
    properties = _properties(node / "properties")
    if not properties.get("simd_count"):
        return None
    if not _may_open(f"dev/dri/renderD{properties.get('drm_render_minor')}"):
        return None
    target = properties.get("gfx_target_version", 0)
    gfx = f"gfx{target // 10000}{target // 100 % 100:x}{target % 100:x}"
    bus_id = _bus_id(properties.get("domain", 0), properties.get("location_id", 0))
    device = ROOT / _PCI / bus_id
    vram_bytes = _number(device / "mem_info_vram_total")
    banks = [_properties(bank / "properties") for bank in _numbered(node / "mem_banks")]
    total_bytes = vram_bytes
    if own := [bank for bank in banks if bank.get("heap_type") in _FRAME_BUFFER_HEAPS]:
        total_bytes = sum(bank.get("size_in_bytes", 0) for bank in own)
    held = f"vram_{_text(node / 'gpu_id')}"
    holders = [(int(p.name), _number(p / held)) for p in _numbered(ROOT / _KFD / "proc")]
    # A partition has a share of the memory, and the card's counter covers all of them.
    is_partition = total_bytes < vram_bytes * 0.9
    used_bytes = sum(n for _, n in holders) if is_partition else _number(device / _VRAM_USED)
    free_bytes = max(total_bytes - used_bytes, 0)
    is_mi300a = properties.get("device_id") == _MI300A
    unified = is_mi300a or (is_integrated(gfx) and total_bytes > vram_bytes)
    return Gpu(
        0,
        _text(device / "product_name") or f"AMD {gfx}",
        total_bytes,
        min(free_bytes, memory.of_whole_host()[1]) if unified else free_bytes,
        uuid=f"GPU-{properties['unique_id']:016x}" if properties.get("unique_id") else "",
        unified=unified,
        holders=tuple(sorted(holder for holder in holders if holder[1])),
        vendor="amd",
        gfx=gfx,
        bus_id=bus_id,
        driver=_text(ROOT / "sys/module/amdgpu/version"),  # the kernel's own driver has none
    )


def _bus_id(domain: int, location: int) -> str:
    """Returns "" if the PCI bus is hidden. A partition's number replaces the PCI function."""
    slot = f"{domain:04x}:{location >> 8 & 0xFF:02x}:{location >> 3 & 0x1F:02x}"
    exact = f"{slot}.{location & 7}"
    if os.path.exists(ROOT / _PCI / exact / "mem_info_vram_total"):
        return exact
    return f"{slot}.0" if is_on_bus(f"{slot}.0") else ""


def _may_open(device: str) -> bool:
    return os.access(ROOT / device, os.R_OK | os.W_OK)


def _numbered(folder: Path) -> list[Path]:
    try:
        return [folder / name for name in os.listdir(folder) if name.isdecimal()]
    except OSError:
        return []


def _properties(file: Path) -> dict[str, int]:
    return {name: int(n) for name, n in re.findall(r"(?m)^(\w+):? (\d{1,20})$", _text(file))}


def _number(file: Path) -> int:
    return int(text) if (text := _text(file)).isdecimal() else 0


def _text(file: Path) -> str:
    try:
        return file.read_text(errors="replace").strip()
    except OSError:
        return ""
