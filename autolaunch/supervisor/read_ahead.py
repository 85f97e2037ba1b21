"""Reads the weights into the page cache while the engine is still importing and setting up."""

import contextlib
import os
import re
import sys
import threading
import warnings
from pathlib import Path

import psutil
import sh

from autolaunch import profiles
from autolaunch.core.folders import IMPORT_ROOT
from autolaunch.core.units import GIB
from autolaunch.engines.workload import Workload
from autolaunch.host import memory
from autolaunch.models import files
from autolaunch.models.source import Source
from autolaunch.planning.inputs import Inputs

_START_READER = (
    "import sys; sys.path.append(sys.argv[1]); "
    "from autolaunch.process.page_reader import main; main()"
)
# vLLM and SGLang take up to 3.3 GiB of host memory for one rank, measured on a CPU.
_RANK_BYTES = 4 * GIB
_SPARE_SHARE = 0.1


class ReadAhead:
    def __init__(self, inputs: Inputs) -> None:
        self._inputs = inputs
        self._lock = threading.Lock()
        self._reader: psutil.Process | None = None
        self._stopped = False
        self.read_bytes = 0

    def start(self) -> None:
        """Looks at the model's folder, which can block, so it runs in a background thread."""
        if (most_bytes := room_bytes(self._inputs)) <= 0:
            return
        paths = weights_in_order(self._inputs.workload)
        with self._lock:
            if paths and not self._stopped:
                self._spawn(paths, most_bytes)

    def stop(self) -> None:
        """Does not wait for the reader's end, because on a dead mount it may not be able to die."""
        with self._lock, contextlib.suppress(psutil.Error):
            was_stopped, self._stopped = self._stopped, True
            if self._reader and not was_stopped:
                self._reader.kill()

    def has_ended(self) -> bool:
        """At its low priority, a killed reader can take a while to end on a busy host."""
        return self._reader is None or not self._reader.is_running()

    def _spawn(self, paths: list[Path], most_bytes: int) -> None:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DeprecationWarning)  # fork() with threads; exec follows
            spawned = sh.Command(sys.executable)(
                *("-I", "-S", "-c", _START_READER, IMPORT_ROOT, os.getpid(), most_bytes, *paths),
                _out=self._note_progress,
                _err=os.devnull,
                _bg=True,
                _bg_exc=False,
                _tty_out=False,
                _no_out=True,
                _no_pipe=True,
            )
        with contextlib.suppress(psutil.Error, OSError):
            self._reader = psutil.Process(spawned.pid)
            self._reader.ionice(psutil.IOPRIO_CLASS_IDLE)

    def _note_progress(self, line: str) -> None:
        self.read_bytes = int(line)


def room_bytes(inputs: Inputs) -> int:
    """Returns how much can be cached without pushing out anything that the engine needs."""
    workload, device = inputs.workload, inputs.placement.device
    if (device and device.unified) or any(card.unified for card in inputs.machine.cards or ()):
        return 0  # the engine takes cached files for memory that is in use
    total, available = memory.total_and_available()
    if workload.on_cpu and total < memory.of_whole_host()[0]:
        return 0  # so does vLLM on a CPU, under a cgroup's limit
    loaded_bytes = (workload.model.weights_bytes or 0) if workload.on_cpu else 0
    ranks = max(1, workload.ranks.gpus)
    return int(available - loaded_bytes - ranks * _RANK_BYTES - _SPARE_SHARE * total)


def weights_in_order(workload: Workload) -> list[Path]:
    """Returns the files on this machine that the engine will read through the page cache."""
    known = profiles.read("start")
    engine, flags = known["engines"].get(workload.profile.name, {}), workload.flags
    loader = load_format(workload)
    if not engine.get("reads_ahead") or loader not in known["cached_loaders"]:
        return []
    if workload.ranks.several_nodes and flags.pp > 1:
        return []  # this node loads only the layers of its own stages
    consolidated = loader == "mistral" or (loader == "auto" and engine.get("prefers_consolidated"))
    pattern = "consolidated*.safetensors" if consolidated else "*.pt" if loader == "pt" else None
    sources = (workload.adapter.model_source(workload), workload.adapter.draft_source(workload))
    found = (path for source in sources if source for path in _files(source, pattern))
    return list(dict.fromkeys(found))


def load_format(workload: Workload) -> str:
    """TensorRT-LLM takes it only in its config file."""
    return str(workload.flags.load_format or workload.config.get("load_format") or "auto").lower()


def _files(source: Source, preferred: str | None) -> list[Path]:
    try:
        folder = files.folder(source)
        if folder is None or folder.is_file():
            return [folder] if folder else []
        found = (preferred and list(folder.glob(preferred))) or files.weight_files(folder)
        return sorted(filter(Path.is_file, found), key=_natural_order)
    except (files.Unreadable, OSError, ValueError):
        return []  # the engine will say what is wrong with them


def _natural_order(path: Path) -> list[str]:
    """vLLM loads model-2 before model-10."""
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", path.name)]
