"""Copies this package and the libraries that it requires, as they are installed here."""

import shutil
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement

from autolaunch.core import folders
from autolaunch.integrations.containers.interpreter import BuildError

_OURS = "autolaunch-llm"
_ADVICE = "install autolaunch with pip, in a virtual environment, and pack from there"


def copy(modules: Path) -> list[Path]:
    """Copies the packages into `modules`, and returns the source paths of their .so files."""
    ours = _distribution(_OURS)
    unwanted = shutil.ignore_patterns("__pycache__", "shipped")
    shutil.copytree(folders.PACKAGE, modules / "autolaunch", ignore=unwanted)
    shutil.copytree(folders.PROFILES, modules / "autolaunch/profiles/shipped")
    info = modules / f"autolaunch_llm-{ours.version}.dist-info"
    info.mkdir()
    (info / "METADATA").write_text(
        f"Metadata-Version: 2.1\nName: {_OURS}\nVersion: {ours.version}\n"
    )

    originals = []
    for library in _required(ours):
        if library.read_text("RECORD") is None:
            raise BuildError(f"{library.name} has no list of its files: {_ADVICE}")
        for file in library.files or ():
            if file.parts[0] not in ("..", "/") and file.suffix != ".pyc":
                (modules / file).parent.mkdir(parents=True, exist_ok=True)
                originals.append(Path(file.locate()))
                shutil.copy(originals[-1], modules / file)
    return [path for path in originals if path.suffix == ".so"]


def _required(ours: metadata.Distribution) -> list[metadata.Distribution]:
    found: dict[str, metadata.Distribution] = {}
    seen: set[tuple[str, str]] = set()
    pending = [(ours, "")]
    while pending:
        dependent, extra = pending.pop()
        for needed in map(Requirement, dependent.requires or ()):
            if needed.marker is None or needed.marker.evaluate({"extra": extra}):
                library = _distribution(needed.name)
                found[library.name] = library
                new = {(library.name, one) for one in ("", *needed.extras)} - seen
                seen |= new
                pending += [(library, one) for _, one in new]
    return list(found.values())


def _distribution(name: str) -> metadata.Distribution:
    try:
        return metadata.distribution(name)
    except metadata.PackageNotFoundError:
        raise BuildError(f"{name} is not installed: {_ADVICE}") from None
