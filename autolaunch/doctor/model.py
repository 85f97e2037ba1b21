"""Checks that the model's files are complete, or that there is room to download them."""

import json
import os
import re
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from autolaunch.core import blocking
from autolaunch.core.units import size
from autolaunch.doctor import shards
from autolaunch.engines.workload import Workload
from autolaunch.host.health import Finding, Level
from autolaunch.models import caches, weights
from autolaunch.models import files as model_files
from autolaunch.models.source import Source

_STANDARD_LOAD_FORMATS = (None, "auto", "hf", "safetensors", "fastsafetensors", "gguf")
_TOKENIZER = re.compile(r"tokenizer\.json|tekken\.json|vocab\..*|.*\.(?:model(?:\.v\w+)?|tiktoken)")
_MAY_HOLD_WEIGHTS = (".safetensors", ".bin", ".pt", ".pth", ".gguf", ".engine", ".tensors", ".onnx")
_MAX_LISTED = 3
_TIMEOUT_S = 20


class _Location(NamedTuple):
    source: Source
    path: Path | None
    local: bool
    """The command names a local path, and not a model in the Hugging Face cache."""
    offline: bool

    @property
    def fix(self) -> str:
        if self.local:
            return "Copy or download it again (in a Git clone: git lfs pull)."
        return f"Download it again: hf download {self.source.name} --force-download"


def exists(workload: Workload) -> Iterator[Finding]:
    """Only `doctor` runs this. In a real start, the engine decides what a model name means."""
    location = _locate(workload)
    if location is None or location.path:
        return
    name, model = location.source.name, workload.model
    if name.startswith(("/", "./", "../")):
        level: Level = "warning" if workload.ranks.remote else "fault"
        fix = "Check the path, and that its volume is mounted."
        yield Finding(level, f"{name} does not exist", fix, "model_load")
    elif model.config:
        yield Finding("ok", f"{name} is on the Hugging Face Hub, and the engine will download it")
    else:
        is_plain_name = re.fullmatch(r"[\w./-]+", name)
        certain = location.offline and is_plain_name and workload.command.transparent
        fix = "Check its name, the network, and HF_TOKEN if it is gated, or download it first."
        message = f"{name} was not found: {model.unknown}"
        yield Finding("fault" if certain else "warning", message, fix, "model_load")


def files(workload: Workload) -> Iterator[Finding]:
    location = _locate(workload)
    if location is None or location.path is None or workload.flags.load_format == "dummy":
        return
    level: Level = "fault" if _loads_these_files(workload, location) else "warning"
    try:
        wanted = _weight_files(location.path)
    except model_files.Unreadable as error:
        yield Finding("warning", f"{location.path}: {error}", location.fix, "model_load")
        return
    missing = [file for file in wanted if not os.path.exists(file)]
    found = []
    if (missing or not wanted) and not (location.local or location.offline):
        found.append(Finding("ok", "it is partly cached, and the engine will download the rest"))
    elif missing:
        message = f"{location.path} lacks {_listed(missing)}"
        needed = _needs_all_of(workload, location.path, missing)
        found.append(Finding(level if needed else "warning", message, location.fix, "model_load"))
    elif not wanted and not _may_hold_weights(location.path):
        message = f"{location.path} holds no weight files"
        fix = f"Check that its volume is mounted. {location.fix}"
        found.append(Finding(level if location.local else "warning", message, fix, "model_load"))
    damaged = []
    for file in (file for file in wanted if file not in missing):
        try:
            if words := shards.damage(file):
                damaged.append(Finding(level, f"{file} {words}", location.fix, "model_load"))
        except OSError as error:  # the engine may run as another user
            fix = "Check the file's owner and mode, and the disk."
            message = f"{file} cannot be read: {error.strerror}"
            damaged.append(Finding("warning", message, fix, "model_load"))
    found += damaged[:_MAX_LISTED]
    if more := len(damaged[_MAX_LISTED:]):
        found[-1] = replace(found[-1], message=f"{found[-1].message} (and {more} more like it)")
    yield from found
    if wanted and not found:
        headers_checked = all(file.suffix == ".safetensors" for file in wanted)
        state = ", and none is truncated" if headers_checked else ""
        yield Finding("ok", f"every weight file is there{state}")


def checksums(workload: Workload) -> Iterator[Finding]:
    """This can take an hour, so it has a timeout for each read instead of one for the check."""

    def present() -> tuple[str, list[Path]]:
        location = _locate(workload)
        if location is None or location.path is None:
            return "", []
        return location.fix, list(filter(os.path.exists, _weight_files(location.path)))

    fix, found = blocking.within(_TIMEOUT_S, present)
    matches = {file: shards.matches_download(file) for file in found}
    for file in (file for file, match in matches.items() if match is False):
        yield Finding("fault", f"{file} differs from its checksum on the hub", fix, "model_load")
    if good := sum(match is True for match in matches.values()):
        yield Finding("ok", f"{good} of {len(found)} weight files match their checksums")
    if not found or None in matches.values():
        unknown = [file for file, match in matches.items() if match is None]
        message = f"no checksum is recorded for {_listed(unknown)}"
        fix = "Fetch the model with `hf download`, or compare sha256sum with the source's."
        yield Finding("warning", message if found else "no weight file is here", fix)


def tokenizer(workload: Workload) -> Iterator[Finding]:
    """This is never a fault: a server may take token ids, or the model's code may tokenize."""
    location = _locate(workload)
    if location is None or location.path is None or not (location.local or location.offline):
        return
    if any(word.replace("_", "-").startswith("--skip-tok") for word in workload.command.argv):
        return
    own = workload.flags.tokenizer
    folder = Path(workload.command.cwd, own) if own else location.path
    if not os.path.isdir(folder) or not (own or os.path.exists(folder / "config.json")):
        return
    names = [name for name in os.listdir(folder) if _TOKENIZER.fullmatch(name)]
    if any(os.path.exists(folder / name) and os.path.getsize(folder / name) for name in names):
        yield Finding("ok", "the tokenizer's files are present")
        return
    message = f"{folder} has no tokenizer, so the first request may fail"
    fix = "Copy tokenizer.json and tokenizer_config.json from the base model"
    if "tokenizer" in workload.profile.flags:
        fix += f", or name one with {workload.label('tokenizer')}"
    yield Finding("warning", message, f"{fix}.", "model_load")


def download_space(workload: Workload, level: Level = "warning") -> Iterator[Finding]:
    location, whole_bytes = _locate(workload), workload.model.weights_bytes
    if location is None or location.local or location.offline or not whole_bytes:
        return
    if workload.flags.load_format == "dummy":
        return
    source = location.source
    cache = Path(source.cwd, os.path.expanduser(source.cache or caches.hub_cache(source.env)))
    repository = cache / ("models--" + source.name.replace("/", "--"))
    here = _weight_files(location.path) if location.path else []
    held_bytes = max(_bytes_of(here), _bytes_of(list(repository.glob("blobs/*"))))
    if (needed_bytes := whole_bytes - held_bytes) <= 0:
        return
    folder = next(filter(os.path.exists, (repository, *repository.absolute().parents)))
    free_bytes = shutil.disk_usage(folder).free
    facts = f"{size(needed_bytes)} remain to be downloaded, and {folder}"
    fix = "move the cache with HF_HOME."
    if not os.access(folder, os.W_OK):
        yield Finding(level, f"{facts} is read-only", f"Make it writable, or {fix}", "model_load")
    elif free_bytes < needed_bytes:
        message = f"{facts} has {size(free_bytes)} free"
        yield Finding(level, message, f"Free some space, or {fix}", "model_load")
    else:
        yield Finding("ok", f"{facts} has {size(free_bytes)} free")


def _locate(workload: Workload) -> _Location | None:
    if (source := workload.adapter.model_source(workload)) is None:
        return None
    local = os.path.exists(Path(source.cwd, source.name))
    if caches.uses_modelscope(source.env) and not local:
        return None
    return _Location(source, model_files.folder(source), local, caches.is_offline(source.env))


def _weight_files(path: Path) -> list[Path]:
    if not path.is_dir():
        return shards.with_siblings([path])
    found = model_files.weight_files(path)
    indexed = any(os.path.exists(path / name) for name in weights.INDEXES)
    return found if indexed else shards.with_siblings(found)


def _loads_these_files(workload: Workload, location: _Location) -> bool:
    """The engine might load other files: a newer revision, or another cache that a wrapper sets."""
    two_formats = (
        location.path and location.path.is_dir() and any(location.path.glob("consolidated*"))
    )
    return bool(
        (location.local or (location.offline and workload.command.transparent))
        and workload.flags.load_format in _STANDARD_LOAD_FORMATS
        and not (two_formats or workload.opaque or workload.ranks.remote)
    )


def _needs_all_of(workload: Workload, folder: Path, missing: Sequence[Path]) -> bool:
    """Some engine versions skip a missing shard, and serve if they need none of its tensors."""
    if workload.ranks.several_nodes:
        return False
    shape, names = workload.model.shape, {file.name for file in missing}
    index = next(filter(os.path.exists, (folder / name for name in weights.INDEXES)), None)
    if index is None:
        return True
    for tensor, file in json.loads(index.read_bytes()).get("weight_map", {}).items():
        if file in names and not re.search(r"mtp|nextn|visual|vision|audio", tensor):
            layer = re.search(r"layers\.(\d{1,9})\.", tensor)
            if not (layer and (shape is None or int(layer[1]) >= shape.layers)):
                return True
    return False


def _may_hold_weights(folder: Path) -> bool:
    entries = (one for one in folder.iterdir() if one.name[0] != "." and one.name != "lost+found")
    return any(one.suffix in _MAY_HOLD_WEIGHTS or one.is_dir() for one in entries)


def _bytes_of(paths: Sequence[Path]) -> int:
    return sum(map(os.path.getsize, filter(os.path.exists, paths)))


def _listed(paths: Sequence[Path]) -> str:
    more = f" and {len(paths) - _MAX_LISTED} more" if len(paths) > _MAX_LISTED else ""
    return ", ".join(path.name for path in paths[:_MAX_LISTED]) + more
