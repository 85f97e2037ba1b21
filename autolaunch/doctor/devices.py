"""Whether the engine will find the cards that it needs, and what the kernel has logged of them."""

import contextlib
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from autolaunch.core.hardware import Gpu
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
        fix = "Look for Xid lines in dmesg. A wedged driver needs a reboot."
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
    """Trouble on a card that the engine will not use is a warning."""
    indices = {card.index for card in used}
    found = health.standing(used)
    for one in health.standing([card for card in cards if card.index not in indices]):
        found.append(replace(one, level="warning", message=f"{one.message} (not in use here)"))
    yield from found
    if cards and not found:
        yield Finding("ok", "no card reports an uncorrected error or a failed remap")


def past_xids(cards: Sequence[Gpu]) -> Iterator[Finding]:
    """Warnings only: a reset may have followed, and what still stands shows in the counters."""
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
        message = "the AMD driver is loaded, and this user may open none of its cards"
        fix = "Join the groups render and video; give a container /dev/kfd and /dev/dri."
    else:
        message = "no GPU driver was found"
        fix = (
            "Install the driver; start a container with --gpus all; have a pod request "
            "nvidia.com/gpu. Without a GPU, use the engine's CPU build."
        )
    certain = (
        inputs
        and _is_gpu_build(inputs)
        and inputs.workload.adapter.needs_local_gpus(inputs.workload, 0)
    )
    return Finding("fault" if certain else "warning", message, fix, "no_device")


def _is_gpu_build(inputs: Inputs) -> bool:
    """An engine outside Python, or a build for another accelerator, may do without our cards."""
    return bool(inputs.workload.python and inputs.workload.version) and not re.search(
        "tpu|xpu|hpu|neuron", inputs.workload.version_text or ""
    )


def _selection(
    cards: Sequence[Gpu], env: Mapping[str, str], inputs: Inputs | None
) -> Iterator[Finding]:
    is_amd = cards[0].vendor == "amd"
    names = [name for name in _SELECTORS[0 if is_amd else -1 :] if name in env]
    setting = ", ".join(f"{name}={env[name]!r}" for name in names)
    usable = gpus.visible(cards, env)
    fact = f"{len(usable)} of {len(cards)} visible" + (f" ({setting})" if setting else "")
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
        yield Finding("warning", f"{fact}: the list ends at an entry that names no card", fix)
    else:
        yield Finding("ok", fact)


def _kernel_log() -> Iterator[bytes]:
    log = os.open(KERNEL_LOG, os.O_RDONLY | os.O_NONBLOCK)
    try:
        with contextlib.suppress(BlockingIOError):  # its end
            while True:
                with contextlib.suppress(BrokenPipeError):  # a record was overwritten meanwhile
                    if not (record := os.read(log, 8192)):
                        return
                    yield record
    finally:
        os.close(log)
