"""Reads the GPUs through NVML or AMD's driver, without creating a CUDA or HIP context."""

import contextlib
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import pynvml

from autolaunch.core import blocking
from autolaunch.core.hardware import Gpu
from autolaunch.host import amd, memory

TIMEOUT_S = 20
SELECTORS = ("ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES")
_NO_DRIVER = (pynvml.NVML_ERROR_LIBRARY_NOT_FOUND, pynvml.NVML_ERROR_DRIVER_NOT_LOADED)
_INDEX = re.compile(r"\+?[0-9]{1,9}")
_OLD_MIG_NAME = re.compile(r"MIG-(GPU-[^/]+)/([0-9]{1,9})/([0-9]{1,9})")
_NUMBER = re.compile(r"[+-]?[0-9]{1,9}")
# Only GPUs inside a processor have these compute capabilities: Tegra X1 and X2, Xavier, Orin,
# Thor (10.1 before CUDA 13) and GB10.
_INTEGRATED_CAPABILITIES = ((5, 3), (6, 2), (7, 2), (8, 7), (10, 1), (11, 0), (12, 1))
# Cards of one model differ by up to an eighth of their memory, where only some have ECC on.
_MIN_SIZE_RATIO_OF_SAME_MODEL = 0.85


class DriverError(Exception):
    """A GPU driver is installed but does not work."""


def installed(platform: str | None = None) -> list[Gpu] | None:
    """Returns every GPU in the driver's order, or None if no driver works. It never raises.

    Given a result of `installation.platform`, it returns only the GPUs that such a build can use.
    """
    try:
        return read(platform)
    except (DriverError, TimeoutError):
        return None


def read(platform: str | None = None) -> list[Gpu] | None:
    """Works like `installed`, but raises DriverError or TimeoutError if the driver fails."""
    try:
        return blocking.within(TIMEOUT_S, lambda: _read_all(platform))
    except (DriverError, TimeoutError):
        raise
    except Exception as error:
        raise DriverError(repr(error)) from error


def visible(gpus: Sequence[Gpu], env: Mapping[str, str]) -> list[Gpu]:
    """Returns the devices as CUDA or HIP numbers them for a process with this environment."""
    if any(gpu.vendor == "amd" for gpu in gpus):
        return _visible_to_hip(gpus, env)
    order = _cuda_order(gpus, env)
    wanted = env.get("CUDA_VISIBLE_DEVICES")
    chosen = order if wanted is None else select(order, wanted.split(","))
    if len(set(chosen)) < len(chosen):  # CUDA rejects the whole list
        return []
    # A process that is given MIG slices sees only the first one, and no whole card.
    return [gpu.slices[0] for gpu in chosen if gpu.slices][:1] or chosen


def offered(gpus: Sequence[Gpu], env: Mapping[str, str]) -> list[Gpu]:
    """Returns the devices that this environment permits, with every MIG slice as one of them."""
    if not any(gpu.slices for gpu in gpus):
        return visible(gpus, env)
    wanted = env.get("CUDA_VISIBLE_DEVICES")
    chosen = gpus if wanted is None else select(_cuda_order(gpus, env), wanted.split(","))
    return list(dict.fromkeys(device for gpu in chosen for device in gpu.slices or (gpu,)))


def selecting(
    gpus: Sequence[Gpu], env: Mapping[str, str], chosen: Sequence[Gpu]
) -> dict[str, str | None]:
    """Returns the changes to this environment after which an engine sees just these devices.

    Numbers come before UUIDs, which older releases of vLLM cannot read.
    """

    def numbers(among: Sequence[Gpu]) -> str:
        order = [gpu.identity for gpu in among]
        return ",".join(str(order.index(name)) for name in wanted if name in order)

    wanted, uuids = [gpu.identity for gpu in chosen], ",".join(gpu.uuid for gpu in chosen)
    (rocr, hip, cuda), ways = SELECTORS, list[dict[str, str | None]]()
    if chosen[0].vendor == "amd":
        # vLLM rejects HIP's list and CUDA's if they differ. Both count within ROCr's.
        upper = [hip, *[cuda] * (cuda in env)]
        shown = _visible_to_hip(gpus, {rocr: env[rocr]} if rocr in env else {})
        unset = dict.fromkeys(name for name in (hip, cuda) if name in env)
        ways += [dict.fromkeys(upper, numbers(shown))]
        ways += [{rocr: names, **unset} for names in (numbers(gpus), uuids)]
    else:
        by_bus = {cuda: numbers(gpus), "CUDA_DEVICE_ORDER": "PCI_BUS_ID"}
        ways += [{cuda: numbers(_cuda_order(gpus, env))}, {**by_bus}, {cuda: uuids}]
    right = []
    for way in ways:
        after = {name: value for name, value in {**env, **way}.items() if value is not None}
        if [gpu.identity for gpu in visible(gpus, after)] == wanted:
            right.append((uncertain(gpus, after) is not None, way))
    return min(right, key=lambda pair: pair[0], default=(True, ways[-1]))[1]


def select(gpus: Sequence[Gpu], names: Sequence[str]) -> list[Gpu]:
    """Selects by index or UUID prefix. As in CUDA, the first invalid entry ends the list."""
    chosen = []
    for name in map(str.strip, names):
        if index := _INDEX.match(name):
            found = list(gpus[int(index[0]) :][:1])
        elif name.startswith(("GPU-", "MIG-")):
            # A card that has fallen off the bus no longer reports its UUID.
            found = _named(gpus, name) or [gpu for gpu in gpus if gpu.error][:1]
        else:
            break
        if len(found) != 1:
            break
        chosen += found
    return chosen


def uncertain(installed: Sequence[Gpu], env: Mapping[str, str]) -> str | None:
    """Returns the reason why the engine may get other GPUs than `visible` returns, or None."""
    is_amd = any(gpu.vendor == "amd" for gpu in installed)
    if is_amd and env.get("GPU_DEVICE_ORDINAL"):
        return "autolaunch cannot tell which GPUs GPU_DEVICE_ORDINAL selects"
    if is_amd and env.get("HIP_VISIBLE_DEVICES", env.get("CUDA_VISIBLE_DEVICES")) == "":
        return "the list of visible devices is empty, which hides every GPU in some ROCm releases"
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
        return "CUDA may use any of several MIG slices, unless just one is named by UUID"
    return None


@contextlib.contextmanager
def nvml() -> Iterator[None]:
    pynvml.nvmlInit()
    try:
        yield
    finally:
        optional("nvmlShutdown")


def optional(function: str, *arguments: object) -> Any:
    """Calls an NVML function, and returns None if the card or the driver does not support it."""
    try:
        return getattr(pynvml, function)(*arguments)
    except Exception:  # nvidia-ml-py raises more than its own errors
        return None


def _text(function: str, *arguments: object) -> str:
    """Bypasses nvidia-ml-py's strict decoding, since some drivers' text is not UTF-8."""
    answer: bytes = getattr(pynvml, function).__wrapped__(*arguments)
    return answer.decode(errors="replace")


def _optional_text(function: str, *arguments: object) -> str:
    try:
        return _text(function, *arguments)
    except pynvml.NVMLError:
        return ""


def _named(gpus: Sequence[Gpu], name: str) -> list[Gpu]:
    """`MIG-GPU-<uuid>/2/0` selects the whole card if the driver reports no such instance."""
    if old := _OLD_MIG_NAME.fullmatch(name):
        cards, instance = _named(gpus, old[1]), (int(old[2]), int(old[3]))
        return [one for card in cards for one in card.slices if one.instance == instance] or cards
    return [one for gpu in gpus for one in (gpu, *gpu.slices) if one.uuid.startswith(name)]


def _unknown_entry(gpus: Sequence[Gpu], variable: str, entries: Sequence[str]) -> str | None:
    names = [entry for entry in entries if not _NUMBER.fullmatch(entry)]
    for name in names:
        if not name.startswith(("GPU-", "MIG-")):
            return f"the entry {name!r} of {variable} is neither a number nor a UUID"
        found = _named(gpus, name)
        if len(found) != 1 or (_OLD_MIG_NAME.fullmatch(name) and found[0].instance is None):
            return f"the entry {name!r} of {variable} could not be matched to one device"
    if 0 < len(names) < len(entries):
        return f"{variable} mixes numbers and UUIDs, so it is not certain which GPUs it selects"
    return None


def _uncertain_order(gpus: Sequence[Gpu], env: Mapping[str, str]) -> str | None:
    if lost := next((gpu for gpu in gpus if gpu.error), None):
        return f"GPU {lost.index} cannot be read, so the numbers of the other GPUs are not certain"
    if gpus[0].vendor == "amd":
        if len({amd.is_integrated(gpu.gfx or "") for gpu in gpus}) > 1:
            return "the order of the AMD GPUs is not certain, because one is integrated graphics"
        return None
    sizes = [gpu.total_bytes for gpu in gpus if gpu.total_bytes] or [0]
    differ = len({(gpu.name, gpu.capability) for gpu in gpus}) > 1
    differ |= min(sizes) < _MIN_SIZE_RATIO_OF_SAME_MODEL * max(sizes)
    if differ and env.get("CUDA_DEVICE_ORDER") != "PCI_BUS_ID":
        return "the GPUs differ, so their order is not certain without CUDA_DEVICE_ORDER=PCI_BUS_ID"
    return None


def _cuda_order(gpus: Sequence[Gpu], env: Mapping[str, str]) -> list[Gpu]:
    """CUDA puts the fastest card first. NVML reports no speed, so generation and size stand in."""
    if env.get("CUDA_DEVICE_ORDER") == "PCI_BUS_ID":
        return list(gpus)
    good = [gpu for gpu in gpus if not gpu.error]
    # Cards of one model are equally fast, though ECC leaves some with less memory.
    speed = {gpu.name: (gpu.capability or (0, 0), gpu.total_bytes) for gpu in good}
    ranked = iter(sorted(good, key=lambda gpu: speed[gpu.name], reverse=True))
    return [gpu if gpu.error else next(ranked) for gpu in gpus]


def _hip_variables(env: Mapping[str, str]) -> list[str]:
    """Returns the variable that ROCr reads, and then the one that HIP reads."""
    upper = "HIP_VISIBLE_DEVICES" if env.get("HIP_VISIBLE_DEVICES") else "CUDA_VISIBLE_DEVICES"
    return ["ROCR_VISIBLE_DEVICES", upper]


def _visible_to_hip(gpus: Sequence[Gpu], env: Mapping[str, str]) -> list[Gpu]:
    """HIP selects among the GPUs that ROCr shows. An empty HIP list is assumed to hide none."""
    lower, upper = map(env.get, _hip_variables(env))
    left = list(gpus if lower is None else dict.fromkeys(select(gpus, lower.split(","))))
    return list(dict.fromkeys(select(left, upper.split(",")))) if upper else left


def _read_all(platform: str | None) -> list[Gpu] | None:
    found = None
    try:
        if platform in (None, "cuda"):
            found = _read_nvidia()
    except pynvml.NVMLError as error:
        # If the NVIDIA driver is broken, an AMD GPU is most likely only integrated graphics.
        if error.value not in _NO_DRIVER:
            raise DriverError(str(error)) from None
    if found or platform not in (None, "rocm"):
        return found
    return amd.cards() or found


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
        # NVML counts a card that a cgroup denies access to, but CUDA does not.
        withheld = error.value == pynvml.NVML_ERROR_NO_PERMISSION
        return None if withheld else replace(blank, error=str(error))


def _read_device(card: Gpu, handle: Any) -> Gpu:
    """Fills in the fields that a MIG slice does not share with its card."""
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
    """Returns the total and free bytes. Drivers before 510 count their reserve as used memory."""
    if memory := optional("nvmlDeviceGetMemoryInfo", handle, pynvml.nvmlMemory_v2):
        return memory.total - memory.reserved, memory.free
    memory = optional("nvmlDeviceGetMemoryInfo", handle)
    return (memory.total, memory.free) if memory else (0, 0)


def _instance(handle: Any) -> tuple[int, int] | None:
    gpu = optional("nvmlDeviceGetGpuInstanceId", handle)
    compute = optional("nvmlDeviceGetComputeInstanceId", handle)
    return None if gpu is None or compute is None else (gpu, compute)


def _is_unified(handle: Any, capability: tuple[int, int] | None) -> bool:
    """Returns whether the GPU is integrated, and so uses the host's memory."""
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
