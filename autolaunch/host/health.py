"""Detects hardware faults of the GPUs from Xid events, ECC counters and row remapping."""

import contextlib
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import pynvml

from autolaunch.core.hardware import Gpu
from autolaunch.host import amd
from autolaunch.host.gpus import optional

Level = Literal["ok", "warning", "fault"]

_REPEAT_S = 600
_EVENTS_PER_POLL = 1000
_AMD_LINKS = ("xgmi_wafl", "pcie_bif")
_NO_INSTANCE = 0xFFFFFFFF
_LOST, _RESET_REQUIRED = pynvml.NVML_ERROR_GPU_IS_LOST, pynvml.NVML_ERROR_RESET_REQUIRED
# This is NVML_FI_DEV_GET_GPU_RECOVERY_ACTION, which older releases of nvidia-ml-py do not name.
_RECOVERY_ACTION_FIELD = 230
# These actions are a reset of the GPU, a reboot of the node, a reset of the bus and a reboot of
# the system. The others ask that work be drained first, and leave the card running until then.
_ACTIONS_BEFORE_ANY_USE = (1, 2, 6, 7)

_RESET = (
    "Take the node out of service: the GPU may corrupt output silently. Reset it or reboot, "
    "and replace the card if the error returns."
)
_RESEAT = "Power-cycle the node, and check the card's power, cooling and seating."
_REPLACE = "Take the node out of service and replace the card: it cannot repair its memory."
_RESET_LATER = "Reset the GPU when it is next idle (nvidia-smi --gpu-reset), or reboot."
_IF_IT_GROWS = "Watch the count, and replace the card if it grows."
_SOFTWARE = "This is usually a bug in the engine. If it recurs on one card, test that card."
_LINK = "Check the links between the cards, and their seating."
_XIDS: dict[int, tuple[Level, str, str]] = {
    13: ("warning", "a kernel raised an exception", _SOFTWARE),
    31: ("warning", "a kernel used a bad address", _SOFTWARE),
    48: ("fault", "a double-bit ECC error", _RESET),
    63: ("warning", "a page or row of memory was retired", _RESET_LATER),
    64: ("fault", "a page or row of memory could not be retired", _REPLACE),
    74: ("warning", "an NVLink error", _LINK),
    79: ("fault", "it has fallen off the bus", _RESEAT),
    94: ("warning", "an ECC error was contained", _RESET_LATER),
    95: ("fault", "an ECC error could not be contained", _RESET),
}
# On a card with error containment, Xid 94 or 95 follows Xid 48 and says how serious it is.
_CONTAINABLE_XID = 48
_WHOLE_CARD_XIDS = (64, 79)
_OTHER_XID: tuple[Level, str, str] = (
    "warning",
    "the driver reported an error",
    "Read its line in the kernel log (dmesg), and look the number up in NVIDIA's Xid catalog.",
)
# The driver reports these whenever a process is stopped while it has work on the card.
_HARMLESS_XIDS = (43, 45)


@dataclass(frozen=True)
class Finding:
    level: Level
    message: str
    fix: str = ""
    cause: str = "unknown"
    """If this problem makes an attempt fail, this key of failure.CAUSES is the cause."""
    check: str = ""
    gpu: int | None = field(default=None, compare=False)
    """The index of the card, if the problem is one card's."""


def xid(card: Gpu, number: int) -> Finding | None:
    level, meaning, fix = _XIDS.get(number, _OTHER_XID)
    if number == _CONTAINABLE_XID and _has_error_containment(card):
        level, fix = "warning", _RESET_LATER
    found = _finding(level, f"GPU {card.index} reported Xid {number}: {meaning}", fix)
    return None if number in _HARMLESS_XIDS else found


def current_findings(gpus: Sequence[Gpu]) -> list[Finding]:
    """Returns the problems that the counters show now. It blocks if the driver hangs."""
    with contextlib.closing(Reader(gpus)) as reader:
        return reader.read()


class Reader:
    """Each read returns the problems that are new since the last one, and may block."""

    def __init__(self, gpus: Sequence[Gpu]) -> None:
        self._cards = list({gpu.index: gpu for gpu in gpus}.values())
        self._instances = {(gpu.index, gpu.instance[0]) for gpu in gpus if gpu.instance}
        self._first_counts: dict[tuple[int, str], int] = {}
        """These are the uncorrected errors of each card and block at the first read."""
        self._nvml_open = False
        self._events: Any = None
        self._handles: dict[int, Any] = {}
        self._known: set[Finding] = set()
        self._reported_at: dict[Finding, float] = {}

    def close(self) -> None:
        if self._events:
            optional("nvmlEventSetFree", self._events)
        if self._nvml_open:
            optional("nvmlShutdown")

    def read(self) -> list[Finding]:
        if not self._nvml_open and any(card.vendor == "nvidia" for card in self._cards):
            with contextlib.suppress(pynvml.NVMLError):
                pynvml.nvmlInit()
                self._nvml_open, self._events = True, optional("nvmlEventSetCreate")
        # The counters are read first, so that the event behind a new count is already queued.
        state = [replace(one, gpu=card.index) for card in self._cards for one in self._state(card)]
        found, now = [], time.monotonic()
        for event in self._xids():
            if event not in self._reported_at or now - self._reported_at[event] > _REPEAT_S:
                self._reported_at[event] = now
                found.append(event)
        found += [finding for finding in state if finding not in self._known]
        self._known = set(state)
        return found

    def _state(self, card: Gpu) -> Iterator[Finding]:
        if card.vendor == "amd":
            yield from self._amd_state(card)
        elif self._nvml_open:
            name = f"GPU {card.index}"
            try:
                yield from self._nvidia_state(card, self._handle(card))
            except pynvml.NVMLError as error:
                if error.value == _LOST:
                    yield _finding("fault", f"{name} is lost: it has fallen off the bus", _RESEAT)
                elif error.value == _RESET_REQUIRED:
                    yield _finding("fault", f"{name} must be reset before it is used", _RESET)
                else:
                    fix = "Look for Xid lines in dmesg. In a container, restart the container."
                    yield _finding("warning", f"{name} cannot be read: {error}", fix)

    def _handle(self, card: Gpu) -> Any:
        if card.index not in self._handles:
            handle = self._handles[card.index] = pynvml.nvmlDeviceGetHandleByIndex(card.index)
            if self._events:
                wanted = pynvml.nvmlEventTypeXidCriticalError
                optional("nvmlDeviceRegisterEvents", handle, wanted, self._events)
        return self._handles[card.index]

    def _xids(self) -> Iterator[Finding]:
        # Handles are compared, since a card that has fallen off the bus cannot report its index.
        watched = (card for card in self._cards if card.index in self._handles)
        cards = {bytes(self._handles[card.index]): card for card in watched}
        for _ in range(_EVENTS_PER_POLL if self._events else 0):
            if (event := optional("nvmlEventSetWait_v2", self._events, 0)) is None:
                return
            card = cards.get(bytes(event.device))
            if card is None or (found := xid(card, event.eventData)) is None:
                continue
            if not self._is_of_another_instance(card, event):
                yield replace(found, gpu=card.index)
            elif found.level == "fault":
                message = f"{found.message}, in another MIG instance"
                yield replace(found, level="warning", message=message, fix=_RESET_LATER)

    def _is_of_another_instance(self, card: Gpu, event: Any) -> bool:
        return (
            _is_slice(card)
            and event.eventData not in _WHOLE_CARD_XIDS
            and event.gpuInstanceId != _NO_INSTANCE
            and (card.index, event.gpuInstanceId) not in self._instances
        )

    def _nvidia_state(self, card: Gpu, handle: Any) -> Iterator[Finding]:
        name = f"GPU {card.index}"
        # Volatile counts restart at a reset or a reboot. Aggregate ones cover the card's life.
        counter = (pynvml.NVML_MEMORY_ERROR_TYPE_UNCORRECTED, pynvml.NVML_VOLATILE_ECC)
        count = _query("nvmlDeviceGetTotalEccErrors", handle, *counter)
        *_, pending, failed = _query("nvmlDeviceGetRemappedRows", handle) or (0, 0)
        pending = pending or _query("nvmlDeviceGetRetiredPagesPendingStatus", handle)
        grew = count is not None and count > self._first_counts.setdefault((card.index, ""), count)
        if count:
            message = f"{name} has uncorrected ECC errors ({count} since its last reset)"
            # Without containment, an error reaches every process that is on the card, and the
            # bad memory stays in use until a reset retires it.
            if (grew or pending) and not _has_error_containment(card):
                yield _finding("fault", message, _RESET)
            else:
                yield _finding("warning", message, _RESET_LATER)
        if failed:
            yield _finding("fault", f"{name} failed to remap a row of its memory", _REPLACE)
        elif pending:
            message = f"{name} has a faulty row or page of memory that is waiting to be retired"
            yield _finding("warning", message, _RESET_LATER)
        if (action := _recovery_action(handle)) in _ACTIONS_BEFORE_ANY_USE:
            yield _finding("fault", f"{name} must be reset before it is used", _RESET)
        elif action:
            yield _finding(
                "warning", f"the driver asks that {name} be drained of work", _RESET_LATER
            )
        # A card without ECC supports none of the calls above. This one raises if it is lost.
        _query("nvmlDeviceGetMemoryInfo", handle)

    def _amd_state(self, card: Gpu) -> Iterator[Finding]:
        """The driver recovers from an error by itself, and its counts outlast that recovery."""
        name = f"GPU {card.index}"
        if card.bus_id and not amd.is_on_bus(card.bus_id):
            yield _finding("fault", f"{name} is lost: it has fallen off the bus", _RESEAT)
        for block, count in sorted(amd.uncorrected_errors(card.bus_id).items()):
            grew = count > self._first_counts.setdefault((card.index, block), count)
            if not count:
                continue
            message = f"{name} has uncorrected errors ({count} in its {block} block)"
            if block in _AMD_LINKS:
                yield _finding("warning", message, _LINK)
            elif grew:
                yield _finding("fault", message, _RESET)
            else:
                yield _finding("warning", f"{message} from before this start", _IF_IT_GROWS)


def _has_error_containment(card: Gpu) -> bool:
    """Returns whether an uncorrectable error ends only the affected process, without a reset.

    This holds for the A100's chip, Hopper and data-center Blackwell, and between MIG instances.
    """
    major, minor = card.capability or (0, 0)
    return (major, minor) == (8, 0) or major in (9, 10) or _is_slice(card) or bool(card.slices)


def _is_slice(card: Gpu) -> bool:
    return card.uuid.startswith("MIG-")


def _recovery_action(handle: Any) -> int:
    """Returns the recovery action that the driver recommends, or 0 if there is none."""
    fields = optional("nvmlDeviceGetFieldValues", handle, [_RECOVERY_ACTION_FIELD])
    return fields[0].value.uiVal if fields and fields[0].nvmlReturn == pynvml.NVML_SUCCESS else 0


def _query(function: str, *arguments: object) -> Any:
    """Returns None if the card has no such counter, and raises if the card has failed."""
    try:
        return getattr(pynvml, function)(*arguments)
    except pynvml.NVMLError as error:
        if error.value in (_LOST, _RESET_REQUIRED, pynvml.NVML_ERROR_UNKNOWN):
            raise
        return None


def _finding(level: Level, message: str, fix: str) -> Finding:
    return Finding(level, message, fix, "hardware", "health")
