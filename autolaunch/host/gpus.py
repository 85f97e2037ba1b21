"""The GPUs, through NVML or else AMD's driver. No CUDA or HIP context is ever created here."""

import contextlib
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pynvml

from autolaunch.core import blocking
from autolaunch.host import amd, memory

TIMEOUT_S = 20
_NO_DRIVER = (pynvml.NVML_ERROR_LIBRARY_NOT_FOUND, pynvml.NVML_ERROR_DRIVER_NOT_LOADED)
_INDEX = re.compile(r"\+?[0-9]{1,9}")
_OLD_MIG_NAME = re.compile(r"MIG-(GPU-[^/]+)/([0-9]{1,9})/([0-9]{1,9})")
_NUMBER = re.compile(r"[+-]?[0-9]{1,9}")
# Only GPUs inside a processor have these compute capabilities: Tegra X1 and X2, Xavier, Orin,
# Thor (10.1 before CUDA 13) and GB10.
_INTEGRATED_CAPABILITIES = ((5, 3), (6, 2), (7, 2), (8, 7), (10, 1), (11, 0), (12, 1))
# Cards of one model differ by up to an eighth of their memory, where only some have ECC on.
_LEAST_SHARE_OF_SAME_MODEL = 0.85


@dataclass(frozen=True)
class Gpu:
    index: int
    """The driver's number. A MIG slice has that of its card."""
    name: str
    total_bytes: int
    """Without the driver's reserve, as CUDA reports it. 0 where it cannot be read."""
    free_bytes: int
    capability: tuple[int, int] | None = None
    uuid: str = ""
    unified: bool = False
    slices: tuple["Gpu", ...] = ()
    holders: tuple[tuple[int, int], ...] = ()
    """Pid and bytes. In a container the pids are the host's."""
    vendor: str = "nvidia"
    gfx: str | None = None
    """AMD's name for the architecture, such as gfx942."""
    bus_id: str = ""
    driver: str = ""
    cuda: tuple[int, int] | None = None
    """The newest CUDA that the driver knows."""
    error: str | None = None
    """The driver's words for a card that it lists and cannot read."""
    instance: tuple[int, int] | None = None
    """The ids of a MIG slice's GPU instance and compute instance."""


class DriverError(Exception):
    """A driver is there, and does not work."""


def installed(platform: str | None = None) -> list[Gpu] | None:
    """Every card, in the driver's order, or None where there is no driver to ask. Never raises.

    With a result of `installation.platform`, these are only the cards that such a build can use.
    """
    try:
        return read(platform)
    except (DriverError, TimeoutError):
        return None


def read(platform: str | None = None) -> list[Gpu] | None:
    """As `installed`, but a driver that fails raises DriverError, or TimeoutError."""
    try:
        return blocking.within(TIMEOUT_S, lambda: _read_all(platform))
    except (DriverError, TimeoutError):
        raise
    except Exception as error:
        raise DriverError(repr(error)) from error


def visible(gpus: Sequence[Gpu], env: Mapping[str, str]) -> list[Gpu]:
    """The devices as CUDA or HIP numbers them for a process with this environment."""
    if any(gpu.vendor == "amd" for gpu in gpus):
        return _visible_to_hip(gpus, env)
    order = _cuda_order(gpus, env)
    wanted = env.get("CUDA_VISIBLE_DEVICES")
    chosen = order if wanted is None else select(order, wanted.split(","))
    if len(set(chosen)) < len(chosen):  # CUDA rejects the whole list
        return []
    # A process sees one MIG slice, and then no whole card.
    return [gpu.slices[0] for gpu in chosen if gpu.slices][:1] or chosen


def select(gpus: Sequence[Gpu], names: Sequence[str]) -> list[Gpu]:
    """By index or the start of a UUID. As in CUDA, the list ends at the first that names none."""
    chosen = []
    for name in map(str.strip, names):
        if index := _INDEX.match(name):
            found = list(gpus[int(index[0]) :][:1])
        elif name.startswith(("GPU-", "MIG-")):
            # A lost card no longer tells its UUID.
            found = _named(gpus, name) or [gpu for gpu in gpus if gpu.error][:1]
        else:
            break
        if len(found) != 1:
            break
        chosen += found
    return chosen


def uncertain(installed: Sequence[Gpu], env: Mapping[str, str]) -> str | None:
    """Why `visible` may not be what the engine gets, as a clause for the operator, or None."""
    is_amd = any(gpu.vendor == "amd" for gpu in installed)
    if is_amd and env.get("GPU_DEVICE_ORDINAL"):
        return "the cards that GPU_DEVICE_ORDINAL selects are not known"
    if is_amd and env.get("HIP_VISIBLE_DEVICES", env.get("CUDA_VISIBLE_DEVICES")) == "":
        return "an empty list of visible devices hides every card in only some ROCm releases"
    lists = {
        variable: [entry.strip() for entry in env[variable].rstrip(", ").split(",")]
        for variable in (_hip_variables(env) if is_amd else ["CUDA_VISIBLE_DEVICES"])
        if env.get(variable)
    }
    for variable, entries in lists.items():
        if clause := _unknown_entry(installed, variable, entries):
            return clause
    if not (chosen := visible(installed, env)):
        return None
    if unread := next((gpu for gpu in chosen if not gpu.total_bytes), None):
        return f"the memory of GPU {unread.index} cannot be read"
    entries = next(iter(lists.values()), [])
    by_uuid = bool(entries) and not _NUMBER.fullmatch(entries[0])
    if not by_uuid and (clause := _uncertain_order(installed, env)):
        return clause
    offered = select(_cuda_order(installed, env), entries) if entries else installed
    devices = [device for gpu in offered for device in gpu.slices or (gpu,)]
    if len(devices) > 1 and any(device not in installed for device in devices):
        return "the MIG slice that CUDA will take is not certain unless just one is named by UUID"
    return None


@contextlib.contextmanager
def nvml() -> Iterator[None]:
    pynvml.nvmlInit()
    try:
        yield
    finally:
        optional("nvmlShutdown")


def optional(function: str, *arguments: object) -> Any:
    """The answer, or None from a card or driver that has none."""
    try:
        return getattr(pynvml, function)(*arguments)
    except Exception:  # nvidia-ml-py raises more than its own errors
        return None


def _text(function: str, *arguments: object) -> str:
    """This calls past nvidia-ml-py's strict decoding, since some drivers' text is not UTF-8."""
    answer: bytes = getattr(pynvml, function).__wrapped__(*arguments)
    return answer.decode(errors="replace")


def _optional_text(function: str, *arguments: object) -> str:
    try:
        return _text(function, *arguments)
    except pynvml.NVMLError:
        return ""


def _named(gpus: Sequence[Gpu], name: str) -> list[Gpu]:
    """`MIG-GPU-<uuid>/2/0` gives the whole card where the driver tells of no such instance."""
    if old := _OLD_MIG_NAME.fullmatch(name):
        cards, instance = _named(gpus, old[1]), (int(old[2]), int(old[3]))
        return [one for card in cards for one in card.slices if one.instance == instance] or cards
    return [one for gpu in gpus for one in (gpu, *gpu.slices) if one.uuid.startswith(name)]


def _unknown_entry(gpus: Sequence[Gpu], variable: str, entries: Sequence[str]) -> str | None:
    names = [entry for entry in entries if not _NUMBER.fullmatch(entry)]
    for name in names:
        if not name.startswith(("GPU-", "MIG-")):
            return f"the entry {name!r} of {variable} has a form that is not known"
        found = _named(gpus, name)
        if len(found) != 1 or (_OLD_MIG_NAME.fullmatch(name) and found[0].instance is None):
            return f"the entry {name!r} of {variable} could not be matched to one device"
    if 0 < len(names) < len(entries):
        return f"the cards are not certain where {variable} mixes numbers and UUIDs"
    return None


def _uncertain_order(gpus: Sequence[Gpu], env: Mapping[str, str]) -> str | None:
    if lost := next((gpu for gpu in gpus if gpu.error), None):
        return f"the cards' numbers are not certain while GPU {lost.index} cannot be read"
    if gpus[0].vendor == "amd":
        if len({amd.is_integrated(gpu.gfx or "") for gpu in gpus}) > 1:
            return "the place of the processor's graphics among the AMD cards is not certain"
        return None
    sizes = [gpu.total_bytes for gpu in gpus if gpu.total_bytes] or [0]
    unlike = len({(gpu.name, gpu.capability) for gpu in gpus}) > 1
    unlike |= min(sizes) < _LEAST_SHARE_OF_SAME_MODEL * max(sizes)
    if unlike and env.get("CUDA_DEVICE_ORDER") != "PCI_BUS_ID":
        return "the order of the unlike cards is not certain without CUDA_DEVICE_ORDER=PCI_BUS_ID"
    return None


def _cuda_order(gpus: Sequence[Gpu], env: Mapping[str, str]) -> list[Gpu]:
    return list(gpus) if env.get("CUDA_DEVICE_ORDER") == "PCI_BUS_ID" else _fastest_first(gpus)


def _hip_variables(env: Mapping[str, str]) -> list[str]:
    """ROCr's variable, then the one that HIP reads."""
    upper = "HIP_VISIBLE_DEVICES" if env.get("HIP_VISIBLE_DEVICES") else "CUDA_VISIBLE_DEVICES"
    return ["ROCR_VISIBLE_DEVICES", upper]


def _fastest_first(gpus: Sequence[Gpu]) -> list[Gpu]:
    """Generation and size are the nearest to speed that NVML tells. A lost card keeps its place."""
    good = [gpu for gpu in gpus if not gpu.error]
    # Cards of one model are equally fast, though ECC leaves some with less memory.
    speed = {gpu.name: (gpu.capability or (0, 0), gpu.total_bytes) for gpu in good}
    ranked = iter(sorted(good, key=lambda gpu: speed[gpu.name], reverse=True))
    return [gpu if gpu.error else next(ranked) for gpu in gpus]


def _visible_to_hip(gpus: Sequence[Gpu], env: Mapping[str, str]) -> list[Gpu]:
    """HIP numbers what ROCr leaves. Releases differ on its empty list, so that hides nothing."""
    lower, upper = map(env.get, _hip_variables(env))
    left = list(gpus if lower is None else dict.fromkeys(select(gpus, lower.split(","))))
    return list(dict.fromkeys(select(left, upper.split(",")))) if upper else left


def _read_all(platform: str | None) -> list[Gpu] | None:
    found = None
    try:
        if platform in (None, "cuda"):
            found = _read_nvidia()
    except pynvml.NVMLError as error:
        # Beside a broken NVIDIA driver, an AMD card is most likely the processor's own graphics.
        if error.value not in _NO_DRIVER:
            raise DriverError(str(error)) from None
    if found or platform not in (None, "rocm"):
        return found
    return [_from_amd(index, card) for index, card in enumerate(amd.cards())] or found


def _read_nvidia() -> list[Gpu]:
    with nvml():
        driver = _optional_text("nvmlSystemGetDriverVersion")
        number = optional("nvmlSystemGetCudaDriverVersion")
        cuda = (number // 1000, number % 1000 // 10) if number else None
        blanks = (
            Gpu(index, "unknown", 0, 0, driver=driver, cuda=cuda)
            for index in range(pynvml.nvmlDeviceGetCount())
        )
        return [card for card in map(_read_card, blanks) if card]


def _read_card(blank: Gpu) -> Gpu | None:
    try:
        handle = pynvml.nvmlDeviceGetHandleByIndex(blank.index)
        pci = optional("nvmlDeviceGetPciInfo", handle)
        capability = optional("nvmlDeviceGetCudaComputeCapability", handle)
        card = replace(
            _read_device(replace(blank, unified=_is_unified(handle, capability)), handle),
            capability=capability,
            bus_id=f"{pci.domain:04x}:{pci.bus:02x}:{pci.device:02x}.0" if pci else "",
        )
        slices = (_read_device(replace(card, instance=_instance(s)), s) for s in _slices(handle))
        return replace(card, slices=tuple(slices))
    except pynvml.NVMLError as error:
        # A card that a cgroup withholds is counted by NVML, and not by CUDA.
        withheld = error.value == pynvml.NVML_ERROR_NO_PERMISSION
        return None if withheld else replace(blank, error=str(error))


def _read_device(card: Gpu, handle: Any) -> Gpu:
    """What a MIG slice and a whole card each have of their own."""
    name = _text("nvmlDeviceGetName", handle)
    # A cgroup's limit does not count here, because CUDA's allocations are not charged to it.
    total_bytes, free_bytes = memory.of_whole_host() if card.unified else _memory(handle)
    processes = (
        *(optional("nvmlDeviceGetGraphicsRunningProcesses", handle) or ()),
        *(optional("nvmlDeviceGetComputeRunningProcesses", handle) or ()),
    )
    return replace(
        card,
        name=name,
        total_bytes=total_bytes,
        free_bytes=min(free_bytes, total_bytes),
        uuid=_optional_text("nvmlDeviceGetUUID", handle),
        holders=tuple({one.pid: one.usedGpuMemory or 0 for one in processes}.items()),
    )


def _memory(handle: Any) -> tuple[int, int]:
    """Total and free. Drivers before 510 count their reserve as used, and do not name it."""
    if memory := optional("nvmlDeviceGetMemoryInfo", handle, pynvml.nvmlMemory_v2):
        return memory.total - memory.reserved, memory.free
    memory = optional("nvmlDeviceGetMemoryInfo", handle)
    return (memory.total, memory.free) if memory else (0, 0)


def _instance(handle: Any) -> tuple[int, int] | None:
    gpu = optional("nvmlDeviceGetGpuInstanceId", handle)
    compute = optional("nvmlDeviceGetComputeInstanceId", handle)
    return None if gpu is None or compute is None else (gpu, compute)


def _is_unified(handle: Any, capability: tuple[int, int] | None) -> bool:
    """Whether the GPU is inside the processor, and has no memory but the host's."""
    if capability in _INTEGRATED_CAPABILITIES:
        return True
    try:
        pynvml.nvmlDeviceGetMemoryInfo(handle)
    except pynvml.NVMLError as error:
        # This finds the chips that are newer than the list. All of them have Arm cores.
        has_no_memory = bool(error.value == pynvml.NVML_ERROR_NOT_SUPPORTED)
        return has_no_memory and os.uname().machine == "aarch64" and not _slices(handle)
    return False


def _slices(handle: Any) -> list[Any]:
    enabled, _pending = optional("nvmlDeviceGetMigMode", handle) or (0, 0)
    count = enabled and optional("nvmlDeviceGetMaxMigDeviceCount", handle)
    found = (optional("nvmlDeviceGetMigDeviceHandleByIndex", handle, i) for i in range(count or 0))
    return [one for one in found if one is not None]


def _from_amd(index: int, card: amd.Card) -> Gpu:
    free_bytes = max(card.total_bytes - card.used_bytes, 0)
    return Gpu(
        index,
        card.name,
        card.total_bytes,
        min(free_bytes, memory.of_whole_host()[1]) if card.unified else free_bytes,
        uuid=card.uuid,
        unified=card.unified,
        holders=card.holders,
        vendor="amd",
        gfx=card.gfx,
        bus_id=card.bus_id,
        driver=amd.driver_version(),
    )
