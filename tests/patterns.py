"""Every regular expression of the profiles and the source, as the search that it amounts to."""

import ast
import importlib
import re
from collections import defaultdict

from autolaunch import profiles
from autolaunch.diagnosis import signs
from harness import ROOT

_FORMS = {"match": r"\A(?:{})", "fullmatch": r"\A(?:{})\Z"}
_FORMS |= dict.fromkeys(("search", "findall", "finditer", "sub", "subn", "split"), "{}")
_FLAGS = {"i": re.IGNORECASE, "m": re.MULTILINE, "s": re.DOTALL, "x": re.VERBOSE, "a": re.ASCII}


def everywhere():
    """Each pattern, and where it stands."""
    return dict([*in_profiles(), *in_source()])


def in_profiles():
    for found in signs.index(*profiles.engine_names()).values():
        for rule in found:
            for pattern in filter(None, (rule.match, rule.unless)):
                yield pattern, f"profiles: {rule.section}"
    for name in profiles.engine_names():
        for series in profiles.engine(name).data.get("metrics", {}).values():
            yield from ((f"(?m)^{one}$", "profiles: metrics") for one in series)


def in_source():
    trees = {path: ast.parse(path.read_text()) for path in (ROOT / "autolaunch").rglob("*.py")}
    uses = defaultdict(set)  # a compiled pattern's name, and the methods that are called on it
    for tree in trees.values():
        for node in ast.walk(tree):
            if isinstance(node, ast.Attribute) and node.attr in _FORMS:
                uses[ast.unparse(node.value).rpartition(".")[2]].add(node.attr)
    for path, tree in sorted(trees.items()):
        assigned = {
            node.value: ast.unparse(node.targets[0])
            for node in ast.walk(tree)
            if isinstance(node, ast.Assign)
        }
        for call in ast.walk(tree):
            function = ast.unparse(call.func) if isinstance(call, ast.Call) else ""
            module, _, method = function.partition(".")
            if module != "re" or method not in ("compile", *_FORMS):
                continue
            names = _Names(path, assigned)
            methods = [method] if method in _FORMS else uses[assigned.get(call)] or ["search"]
            flags = call.args[1:] if method == "compile" else call.args[2:]
            flags = sum(names.value(one) for one in flags if ast.unparse(one).startswith("re."))
            for one in methods:
                where = f"{path.relative_to(ROOT)}:{call.lineno}"
                yield _as_search(names.value(call.args[0]), flags, one), where


class _Names(dict):
    """The module's own values. What is known only at run time is a plain word."""

    def __init__(self, path, assigned):
        module = ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
        super().__init__(vars(importlib.import_module(module)))
        self._texts = {name: node for node, name in assigned.items() if isinstance(node, _TEXTS)}

    def __missing__(self, name):
        return self.value(self._texts.pop(name)) if name in self._texts else "word"

    def value(self, node):
        try:
            return eval(ast.unparse(node), {}, self)
        except (AttributeError, TypeError):
            return "word"


_TEXTS = ast.JoinedStr | ast.Constant


def _as_search(pattern, flags, method):
    pattern = pattern.decode("latin-1") if isinstance(pattern, bytes) else pattern
    flags = re.compile(pattern, flags).flags
    letters = "".join(letter for letter, flag in _FLAGS.items() if flags & flag)
    bare = re.sub(r"^\(\?[a-z]+\)", "", pattern) + "\n" * ("x" in letters)
    return f"(?{letters})" * bool(letters) + _FORMS[method].format(bare)
