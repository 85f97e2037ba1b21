"""The flags that an installed engine declares. Its files are parsed, and it is never imported."""

import ast
import fnmatch
import warnings
from collections.abc import Iterator, Sequence

from autolaunch import profiles
from autolaunch.engines.workload import Workload
from autolaunch.host import torch_files
from autolaunch.planning import misspellings, spelled_flags
from autolaunch.profiles import migration_table


def installed(workload: Workload) -> frozenset[str] | None:
    """Returns None if they cannot be read, or if the command has no flag that is old or unlisted.

    A workload that is planned for another version than the installed one must not be given.
    """
    name = workload.profile.name
    table, data = migration_table.entries(name), profiles.read(f"migrations/{name}")
    old = {entry.old for entry in table if not entry.is_about_a_value}
    if not (old & spelled_flags.find(workload).keys() or misspellings.unlisted(workload, table)):
        return None
    if not (workload.python and "declared_in" in data):
        return None
    try:
        folder = torch_files.usual_folder(
            workload.python, workload.profile.data["distributions"][0]
        )
        paths = (
            [path for glob in data["declared_in"] for path in folder.glob(glob)] if folder else []
        )
        found = [declared(path.read_bytes(), data.get("field_classes", ())) for path in paths]
    except (OSError, SyntaxError, ValueError):  # the engine may be written for a newer Python
        return None
    return frozenset().union(*found) or None


def declared(source: bytes, field_classes: Sequence[str]) -> set[str]:
    """Returns the flags in one Python file. Every field of the `field_classes` is a flag."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        tree = ast.parse(source)
    found: set[str] = set()
    for node in ast.walk(tree):
        if _declares_a_flag(node):
            assert isinstance(node, ast.Call)
            found.update(_flags_among(node.args))
        elif isinstance(node, ast.For) and any(map(_declares_a_flag, ast.walk(node))):
            found.update(_flags_among(list(ast.walk(node.iter))))
        elif isinstance(node, ast.ClassDef):
            takes_all = any(fnmatch.fnmatchcase(node.name, pattern) for pattern in field_classes)
            for field in node.body:
                if isinstance(field, ast.AnnAssign) and (takes_all or _is_annotated(field)):
                    found.update(_flags_of_field(field))
    return found


def _declares_a_flag(node: ast.AST) -> bool:
    """A flag with an `error_message` is declared only so that it can be rejected by name."""
    return (
        isinstance(node, ast.Call)
        and _name_of(node.func).endswith(("add_argument", "option"))
        and not any(keyword.arg == "error_message" for keyword in node.keywords)
    )


def _is_annotated(field: ast.AnnAssign) -> bool:
    """SGLang makes a flag of each field whose type is `A[TYPE, "help"]` or `A[TYPE, Arg()]`."""
    match field.annotation:
        case ast.Subscript(value=ast.Name(id="A"), slice=ast.Tuple(elts=[_, *notes])):
            return any(not isinstance(n, ast.Call) or _name_of(n.func) == "Arg" for n in notes)
    return False


def _flags_of_field(field: ast.AnnAssign) -> Iterator[str]:
    """The annotation can hide the field, give it another name, or give it further names."""
    nodes = ast.walk(field.annotation)
    options = {node.arg: node.value for node in nodes if isinstance(node, ast.keyword)}
    if "no_cli" in options:
        return
    if "cli_name" not in options:
        yield "--" + _name_of(field.target).replace("_", "-")
    for key in options.keys() & {"cli_name", "aliases"}:
        yield from _flags_among(list(ast.walk(options[key])))


def _flags_among(nodes: Sequence[ast.AST]) -> Iterator[str]:
    texts = (node.value for node in nodes if isinstance(node, ast.Constant))
    return (text for text in texts if isinstance(text, str) and text.startswith("-"))


def _name_of(node: ast.AST) -> str:
    return str(getattr(node, "attr", getattr(node, "id", "")))
