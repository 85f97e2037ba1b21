"""Checks that the engine will find the GPUs that it needs, and that they are healthy."""

import contextlib
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from autolaunch.core.hardware import Gpu
from autolaunch.engines.workload import Workload
from autolaunch.host import amd, gpus, health
from autolaunch.host.health import Finding, Level
from autolaunch.planning import refusals
from autolaunch.planning.inputs import Inputs

KERNEL_LOG = "/dev/kmsg"
KERNEL_MODULE = "/proc/driver/nvidia"
_XID = re.compile(
    rb"NVRM: Xid \((?:PCI:)?([0-9a-fA-F]{4}:[0-9a-fA-F]{2}:[0-9a-fA-F]{2})\S*\): (\d+)"
)
_SELECTORS = ("ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES")


def driver_trouble(error: Exception, inputs: Inputs | None) -> Finding:
    level: Level = "warning" if inputs and inputs.workload.on_cpu else "fault"
    if isinstance(error, TimeoutError):
        fix = "Look for Xid lines in dmesg. A stuck driver needs a reboot."
        return Finding(level, f"the driver did not answer in {gpus.TIMEOUT_S} s", fix, "no_device")
    if "mismatch" in str(error).lower():
        message = "the NVIDIA library and the loaded kernel module are of different versions"
        return Finding(level, message, "Reboot to finish the driver's upgrade.", "driver_mismatch")
    fix = "Run nvidia-smi. A container that has lost its cards needs a restart."
    return Finding(level, f"the GPU driver fails: {error}", fix, "no_device")


def visible(
    cards: Sequence[Gpu] | None, env: Mapping[str, str], inputs: Inputs | None
) -> Iterator[Finding]:
    if inputs and inputs.workload.on_cpu:
        yield Finding("ok", "the engine runs on the CPU, and needs no GPU")
    elif not cards:
        yield _no_cards(inputs)
    else:
        yield from _selection(cards, env, inputs)


def condition(cards: Sequence[Gpu], used: Sequence[Gpu]) -> Iterator[Finding]:
    """A fault on a GPU that the engine will not use is only a warning."""
    indices = {card.index for card in used}
    found = health.current_findings(used)
    for one in health.current_findings([card for card in cards if card.index not in indices]):
        found.append(replace(one, level="warning", message=f"{one.message} (not in use here)"))
    yield from found
    if cards and not found:
        yield Finding("ok", "no card reports an uncorrected error or a failed remap")


def past_xids(cards: Sequence[Gpu]) -> Iterator[Finding]:
    """Logged Xids are only warnings: the GPU may have been reset, and `condition` checks that."""
    by_bus = {card.bus_id[:-2]: card for card in cards if card.vendor == "nvidia"}
    # Under WSL the driver is in another kernel, so a clean log would prove nothing.
    if not (by_bus and os.path.exists(KERNEL_MODULE)):
        return
    try:
        logged = dict.fromkeys(match for chunk in _kernel_log() for match in _XID.findall(chunk))
    except OSError:
        yield Finding("ok", "not checked: this user may not read the kernel log")
        return
    found = []
    for bus_id, number in logged:
        card = by_bus.get(bus_id.decode().lower())
        if card and (one := health.xid(card, int(number))):
            found.append(replace(one, level="warning", message=f"since boot, {one.message}"))
    yield from found or [Finding("ok", "the kernel log has no Xid event for these cards")]


def _no_cards(inputs: Inputs | None) -> Finding:
    if amd.has_driver():
        message = "the AMD driver is loaded, but this user has no permission to open its GPUs"
        fix = "Join the groups render and video. In a container, add /dev/kfd and /dev/dri."
    else:
        message = "no GPU driver was found"
        fix = (
            "Install the driver. A container needs --gpus all, and a pod must request "
            "nvidia.com/gpu. Without a GPU, use the engine's CPU build."
        )
    certain = inputs and _needs_gpu(inputs.workload)
    return Finding("fault" if certain else "warning", message, fix, "no_device")


def _needs_gpu(workload: Workload) -> bool:
    """An engine outside Python, or a build for another accelerator, may run without a GPU."""
    is_other_build = re.search("tpu|xpu|hpu|neuron", workload.version_text or "")
    is_gpu_build = workload.python and workload.version and not is_other_build
    return bool(is_gpu_build) and workload.adapter.needs_local_gpus(workload, 0)


def _selection(
    cards: Sequence[Gpu], env: Mapping[str, str], inputs: Inputs | None
) -> Iterator[Finding]:
    is_amd = cards[0].vendor == "amd"
    names = [name for name in _SELECTORS[0 if is_amd else -1 :] if name in env]
    setting = ", ".join(f"{name}={env[name]!r}" for name in names)
    usable = gpus.visible(cards, env)
    fact = f"{len(usable)} of {len(cards)} GPUs visible" + (f" ({setting})" if setting else "")
    fix = f"Unset {' and '.join(names)}, or list the cards by number or UUID."
    needed = inputs.workload.ranks.gpus if inputs else 1
    found = len(inputs.placement.cards) if inputs else len(usable)
    if found < needed:
        certain = inputs is None or (inputs.workload.python and refusals.missing_gpus(inputs))
        if len(cards) < needed or not names:
            fix = "Lower the parallel sizes, or give the engine more cards."
        elif any(not env[name] for name in names):
            fix += " An empty value hides every card."
        fact += f", and the command needs {needed}" if inputs else ""
        yield Finding("fault" if certain else "warning", fact, fix, "no_device")
    elif names and not env[names[-1]]:
        yield Finding("warning", f"{setting}: some ROCm releases then hide every card", fix)
    elif names and len(usable) < len(list(filter(None, env[names[-1]].split(",")))):
        yield Finding("warning", f"{fact}: an entry names no GPU, so the rest is ignored", fix)
    else:
        yield Finding("ok", fact)


def _kernel_log() -> Iterator[bytes]:
    with open(os.open(KERNEL_LOG, os.O_RDONLY | os.O_NONBLOCK), "rb", buffering=0) as log:
        while True:
            with contextlib.suppress(BrokenPipeError):  # the kernel overwrote the next record
                if not (record := log.read(8192)):
                    return
                yield record
