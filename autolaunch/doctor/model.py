"""The model's files: all there, whole, with a tokenizer, or with room to download them."""

import json
import os
import re
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from autolaunch.core import blocking
from autolaunch.core.units import size
from autolaunch.doctor import shards
from autolaunch.host.health import Finding, Level
from autolaunch.models import caches, weights
from autolaunch.models import files as model_files
from autolaunch.models.source import Source
from autolaunch.planning.inputs import Inputs

_READS_THE_USUAL_FILES = (None, "auto", "hf", "safetensors", "fastsafetensors", "gguf")
_TOKENIZER = re.compile(r"tokenizer\.json|tekken\.json|vocab\..*|.*\.(?:model(?:\.v\w+)?|tiktoken)")
_MAY_HOLD_WEIGHTS = (".safetensors", ".bin", ".pt", ".pth", ".gguf", ".engine", ".tensors", ".onnx")
_NAMED = 3
_TIMEOUT_S = 20


@dataclass(frozen=True)
class _Place:
    source: Source
    path: Path | None
    local: bool
    """Named by its path, and not found in the hub's cache."""

    @property
    def offline(self) -> bool:
        return caches.is_offline(self.source.env)

    @property
    def fix(self) -> str:
        if self.local:
            return "Copy or download it again (in a Git clone: git lfs pull)."
        return f"Download it again: hf download {self.source.name} --force-download"


def exists(inputs: Inputs) -> Iterator[Finding]:
    """For the doctor only: at a launch, the engine has the last word on what a name means."""
    place = _place(inputs)
    if place is None or place.path:
        return
    name, model = place.source.name, inputs.workload.model
    if name.startswith(("/", "./", "../")):
        level: Level = "warning" if inputs.workload.ranks.remote else "fault"
        fix = "Check the path, and that its volume is mounted."
        yield Finding(level, f"{name} does not exist", fix, "model_load")
    elif model.config:
        yield Finding("ok", f"{name} is on the hub, and the engine will download it")
    else:
        certain = (
            place.offline
            and re.fullmatch(r"[\w./-]+", name)
            and inputs.workload.command.transparent
        )
        fix = "Check its name, the network, and HF_TOKEN for a gated model; or download it first."
        message = f"{name} was not found: {model.unknown}"
        yield Finding("fault" if certain else "warning", message, fix, "model_load")


def files(inputs: Inputs) -> Iterator[Finding]:
    place, workload = _place(inputs), inputs.workload
    if place is None or place.path is None or workload.flags.load_format == "dummy":
        return
    level: Level = "fault" if _loads_these_files(inputs, place) else "warning"
    try:
        wanted = _weight_files(place.path)
    except model_files.Unreadable as error:
        yield Finding("warning", f"{place.path}: {error}", place.fix, "model_load")
        return
    missing = [file for file in wanted if not os.path.exists(file)]
    found = []
    if (missing or not wanted) and not (place.local or place.offline):
        found.append(Finding("ok", "the cache has a part of it; the engine will download the rest"))
    elif missing:
        message = f"{place.path} lacks {_listed(missing)}"
        needed = _needs_all_of(inputs, place.path, missing)
        found.append(Finding(level if needed else "warning", message, place.fix, "model_load"))
    elif not wanted and not _may_hold_weights(place.path):
        message = f"{place.path} holds no weight files"
        fix = f"Check that its volume is mounted. {place.fix}"
        found.append(Finding(level if place.local else "warning", message, fix, "model_load"))
    damaged = []
    for file in (file for file in wanted if file not in missing):
        try:
            if words := shards.damage(file):
                damaged.append(Finding(level, f"{file} {words}", place.fix, "model_load"))
        except OSError as error:  # the engine may run as another user
            fix = "Check the file's owner and mode, and the disk."
            message = f"{file} cannot be read: {error.strerror}"
            damaged.append(Finding("warning", message, fix, "model_load"))
    found += damaged[:_NAMED]
    if more := len(damaged[_NAMED:]):
        found[-1] = replace(found[-1], message=f"{found[-1].message} (and {more} more like it)")
    yield from found
    if wanted and not found:
        told = all(file.suffix == ".safetensors" for file in wanted)
        state = ", and none is truncated" if told else ""
        yield Finding("ok", f"every weight file is there{state}")


def checksums(inputs: Inputs) -> Iterator[Finding]:
    """Bounds each of its own waits, since reading everything may take an hour."""

    def present() -> tuple[str, list[Path]]:
        place = _place(inputs)
        if place is None or place.path is None:
            return "", []
        return place.fix, list(filter(os.path.exists, _weight_files(place.path)))

    fix, found = blocking.within(_TIMEOUT_S, present)
    matches = {file: shards.matches_download(file) for file in found}
    for file in (file for file, match in matches.items() if match is False):
        yield Finding("fault", f"{file} differs from its checksum on the hub", fix, "model_load")
    if good := sum(match is True for match in matches.values()):
        yield Finding("ok", f"{good} of {len(found)} weight files match their checksums")
    if not found or None in matches.values():
        unknown = [file for file, match in matches.items() if match is None]
        yield Finding(
            "warning",
            f"no checksum is kept for {_listed(unknown)}" if found else "no weight file is here",
            "Fetch the model with `hf download`, or compare sha256sum with the source's.",
        )


def tokenizer(inputs: Inputs) -> Iterator[Finding]:
    """Never a fault: a server may take token ids, or have its tokenizer in the model's code."""
    place, workload = _place(inputs), inputs.workload
    if place is None or place.path is None or not (place.local or place.offline):
        return
    if any(
        word.replace("_", "-").startswith("--skip-tok") for word in inputs.workload.command.argv
    ):
        return
    own = workload.flags.tokenizer
    folder = Path(inputs.workload.command.cwd, own) if own else place.path
    if not os.path.isdir(folder) or not (own or os.path.exists(folder / "config.json")):
        return
    names = [name for name in os.listdir(folder) if _TOKENIZER.fullmatch(name)]
    if any(os.path.exists(folder / name) and os.path.getsize(folder / name) for name in names):
        yield Finding("ok", "its files are there")
        return
    flag = f", or name one with {workload.label('tokenizer')}" * (
        "tokenizer" in workload.profile.flags
    )
    yield Finding(
        "warning",
        f"{folder} has no tokenizer, which may show only at the first request",
        f"Copy tokenizer.json and tokenizer_config.json from the base model{flag}.",
        "model_load",
    )


def download_space(inputs: Inputs, level: Level = "warning") -> Iterator[Finding]:
    place, whole_bytes = _place(inputs), inputs.workload.model.weights_bytes
    if place is None or place.local or place.offline or not whole_bytes:
        return
    if inputs.workload.flags.load_format == "dummy":
        return
    cache = _cache(place.source)
    repository = cache / ("models--" + place.source.name.replace("/", "--"))
    here = _weight_files(place.path) if place.path else []
    held_bytes = max(_bytes_of(here), _bytes_of(list(repository.glob("blobs/*"))))
    if (needed_bytes := whole_bytes - held_bytes) <= 0:
        return
    folder = next(filter(os.path.exists, (repository, *repository.absolute().parents)))
    free_bytes = shutil.disk_usage(folder).free
    facts = f"{size(needed_bytes)} are still to download, and {folder}"
    fix = "move the cache with HF_HOME."
    if not os.access(folder, os.W_OK):
        yield Finding(level, f"{facts} is read-only", f"Make it writable, or {fix}", "model_load")
    elif free_bytes < needed_bytes:
        message = f"{facts} has {size(free_bytes)} free"
        yield Finding(level, message, f"Free some space, or {fix}", "model_load")
    else:
        yield Finding("ok", f"{facts} has {size(free_bytes)} free")


def _place(inputs: Inputs) -> _Place | None:
    if (source := inputs.workload.adapter.model_source(inputs.workload)) is None:
        return None
    local = os.path.exists(Path(source.cwd, source.name))
    elsewhere = caches.uses_modelscope(source.env)
    return None if elsewhere and not local else _Place(source, model_files.folder(source), local)


def _weight_files(path: Path) -> list[Path]:
    if not path.is_dir():
        return shards.with_siblings([path])
    found = model_files.weight_files(path)
    indexed = any(os.path.exists(path / name) for name in weights.INDEXES)
    return found if indexed else shards.with_siblings(found)


def _loads_these_files(inputs: Inputs, place: _Place) -> bool:
    """Online, the hub may have a newer revision. A prefix may point at another cache."""
    workload = inputs.workload
    two_formats = place.path and place.path.is_dir() and any(place.path.glob("consolidated*"))
    return bool(
        (place.local or (place.offline and inputs.workload.command.transparent))
        and workload.flags.load_format in _READS_THE_USUAL_FILES
        and not (two_formats or workload.opaque or workload.ranks.remote)
    )


def _needs_all_of(inputs: Inputs, folder: Path, missing: Sequence[Path]) -> bool:
    """Some versions pass over a missing shard, and serve if they needed none of its tensors."""
    if inputs.workload.ranks.several_nodes:
        return False
    shape, names = inputs.workload.model.shape, {file.name for file in missing}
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


def _cache(source: Source) -> Path:
    return Path(source.cwd, os.path.expanduser(source.cache or caches.hub_cache(source.env)))


def _bytes_of(paths: Sequence[Path]) -> int:
    return sum(map(os.path.getsize, filter(os.path.exists, paths)))


def _listed(paths: Sequence[Path]) -> str:
    more = f" and {len(paths) - _NAMED} more" if len(paths) > _NAMED else ""
    return ", ".join(path.name for path in paths[:_NAMED]) + more
