"""The files of an engine's release, read and never run."""

import ast
import fnmatch
import functools
import os
import re
import subprocess
import sys
import tarfile
import warnings
import zipfile
from collections.abc import Sequence
from pathlib import Path

from autolaunch.profiles import Profile

HOLE = "\0"
"""Stands for a value that a message is formatted with."""
PLACEHOLDER = re.compile(r"%[-+ #0-9.*]*(?:ll?|z)?[sdrfiug]|\{[\w.:!]*\}")
C_STRING = r'"(?:[^"\\\n]|\\.)*"'
C_TOKEN = re.compile(rf"(?s)//[^\n]*|/\*.*?\*/|'(?:\\.|.)'|({C_STRING}(?:\s*{C_STRING})*)")
JOINT = re.compile(rb"""["'](?:[\s+\\]|#[^\n]*\n){1,200}[fr]?["']""")
"""Between two parts of one string."""
C_SUFFIXES = (".c", ".cc", ".cpp", ".cu", ".h", ".hpp")
NOT_THE_SERVER = {"test", "tests", "benchmark", "benchmarks", "examples", "__pycache__"}
FUNCTION = ast.FunctionDef | ast.AsyncFunctionDef


class Unusable(Exception):
    pass


class File:
    """Python, C++ or compiled code. It is parsed only if a search gets this far."""

    def __init__(self, path: str, data: bytes) -> None:
        self.path, self.data = f"/{path}", data
        self.compiled = data.startswith(b"\x7fELF")

    @functools.cached_property
    def joined(self) -> bytes:
        return self.data if self.compiled else JOINT.sub(b"", self.data).replace(b"{", b"")

    @functools.cached_property
    def nodes(self) -> list[ast.AST]:
        if not self.path.endswith(".py"):
            return []
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                return list(ast.walk(ast.parse(self.data)))
        except (SyntaxError, ValueError):
            print(f"passed over, since this Python cannot parse it: {self.path}", file=sys.stderr)
            return []

    @functools.cached_property
    def strings(self) -> set[str]:
        """What it can print: no comment and no docstring."""
        if self.compiled:
            found = (one.decode() for one in re.findall(rb"[\t\n -~]{2,}", self.data))
        elif self.path.endswith(C_SUFFIXES):
            runs = filter(None, C_TOKEN.findall(self.data.decode(errors="replace")))
            found = ("".join(s[1:-1] for s in re.findall(C_STRING, run)) for run in runs)
            found = (one.replace('\\"', '"') for one in found)
        else:
            docstrings = {node.value for node in self.nodes if isinstance(node, ast.Expr)}
            found = (_template(node) for node in self.nodes if node not in docstrings)
        return {PLACEHOLDER.sub(HOLE, one) for one in found}

    @functools.cached_property
    def names(self) -> set[str]:
        """What a traceback or a logger can show of it."""
        defined = (n for n in self.nodes if isinstance(n, FUNCTION | ast.ClassDef))
        used = (getattr(n, "id", getattr(n, "attr", "")) for n in self.nodes)
        return {*used, *(f"in {node.name}" for node in defined)}


def _template(node: ast.AST) -> str:
    if isinstance(node, ast.Constant) and isinstance(node.value, str):
        return node.value
    if isinstance(node, ast.JoinedStr):
        return "".join(map(_template, node.values))
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add):
        return _template(node.left) + _template(node.right)
    return HOLE


def read_files(source: Path, globs: Sequence[str]) -> list[File]:
    """From a folder, a wheel or a tar archive. A glob matches the end of a path."""

    def wanted(name: str) -> bool:
        code = name.endswith((".py", *C_SUFFIXES)) or ".so" in name or "." not in Path(name).name
        return code and NOT_THE_SERVER.isdisjoint(name.split("/")) and among(f"/{name}", globs)

    if source.is_dir():
        paths = (Path(at, name) for at, _, names in os.walk(source) for name in names)
        named = ((str(path.relative_to(source)), path) for path in paths)
        found = [(n, path.read_bytes()) for n, path in named if wanted(n) and not path.is_symlink()]
    elif zipfile.is_zipfile(source):
        with zipfile.ZipFile(source) as archive:
            found = [(name, archive.read(name)) for name in archive.namelist() if wanted(name)]
    elif tarfile.is_tarfile(source):
        with tarfile.open(source) as tar:
            members = (one for one in tar if one.isfile() and wanted(one.name))
            found = [(one.name, file.read()) for one in members if (file := tar.extractfile(one))]
    else:
        raise Unusable(f"{source} is no folder, wheel or tar archive")
    files = (File(*one) for one in sorted(found))
    return [file for file in files if file.compiled or file.path.endswith((".py", *C_SUFFIXES))]


def among(path: str, globs: Sequence[str]) -> bool:
    return any(fnmatch.fnmatch(path, f"*/{glob}") for glob in globs)


def download(known: Profile, version: str, folder: str) -> Path:
    """Wheels only: pip would run the build script of anything else."""
    if not known.data.get("distributions"):
        raise Unusable(f"{known.title} is not on the package index: give its SOURCE")
    wanted = f"{known.data['distributions'][0]}=={version}"
    options = ["--quiet", "--no-deps", "--only-binary=:all:", "--python-version=3.12"]
    if subprocess.run(
        [sys.executable, "-m", "pip", "download", *options, "-d", folder, wanted]
    ).returncode:
        raise Unusable(f"the package index has no wheel of {wanted}: give its SOURCE")
    return next(Path(folder).glob("*.whl"))
