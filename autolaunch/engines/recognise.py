"""Finds the engine in a command line, behind whatever local prefix it has."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import PurePath

from autolaunch import profiles
from autolaunch.core.failure import UsageError
from autolaunch.core.versions import PYTHON
from autolaunch.engines import command_text
from autolaunch.profiles import Profile

SHELLS = {"sh", "bash", "dash", "zsh", "ksh", "fish", "su", "tmux", "screen"}
_ELSEWHERE = {
    *("docker", "podman", "nerdctl", "singularity", "apptainer", "enroot", "kubectl"),
    *("srun", "sbatch", "ssh", "systemd-run"),
}
# These leave the environment alone, so what we see of PATH is what the engine gets.
_TRANSPARENT = {
    *("env", "numactl", "taskset", "nice", "ionice", "chrt", "choom", "nohup", "setsid"),
    *("stdbuf", "prlimit", "time", "timeout", "tini", "dumb-init"),
}
_NAMING_OPTIONS = {"-n", "--name", "-p", "--prefix", "-e", "--environment", "--with", "--extra"}


@dataclass(frozen=True, eq=False)
class Command:
    profile: Profile
    argv: tuple[str, ...]
    program: int
    """The index of the engine's executable or interpreter."""
    start: int
    """The index of the engine's first argument."""
    outer_env: Mapping[str, str] = field(repr=False)
    env: Mapping[str, str] = field(repr=False)
    """The variables as the engine will see them, after an `env` prefix."""
    cwd: str = "."
    transparent: bool = True
    """No prefix changes the environment, so the PATH that we see is the engine's."""
    edited_variables: Mapping[str, str | None] = field(default_factory=dict, repr=False)
    """How edits have changed `outer_env`. A variable that they have removed is None."""

    def is_on(self, variable: str) -> bool:
        return self.env.get(variable, "").lower() in ("1", "true")

    @property
    def text(self) -> str:
        """The command as a line for a shell, with a variable in place of each secret."""
        edited = self.edited_variables
        unset = [word for name in edited if edited[name] is None for word in ("-u", name)]
        variables = {name: value for name, value in edited.items() if value is not None}
        return command_text.pasteable([*(["env", *unset] if unset else []), *self.argv], variables)


def recognise(argv: Sequence[str], env: Mapping[str, str], engine: str | None = None) -> Command:
    argv = tuple(map(str, argv))
    if not argv:
        raise UsageError("no command was given. Try: autolaunch vllm serve MODEL")
    if any("\0" in word for word in argv):
        raise UsageError("the command holds a NUL character")
    if command_text.ASSIGNMENT.match(argv[0]):
        raise UsageError(
            "variables go before autolaunch, or after `env`: "
            + command_text.pasteable(["autolaunch", "env", *argv])
        )
    found = find(argv, [engine] if engine else profiles.likely_engines(argv))
    _refuse_if_hidden(argv, found[1] if found else None)
    if found is None and engine:
        found = _custom_entry_point(argv, profiles.engine(engine))
    if found is None:
        forms = ", ".join(f"`{_usual_form(profiles.engine(n))}`" for n in profiles.engine_names())
        raise UsageError(
            f"no known engine is in this command: {command_text.pasteable(argv)}\n"
            f"The known forms are {forms}. In a script, put autolaunch before the engine's own "
            "line; for a program that takes an engine's flags, name that engine with --engine."
        )
    known, program, start = found
    inner_env, cwd = apply_env(argv[:program], env)
    words = [
        w for w in argv[:program] if not (w.startswith("-") or command_text.ASSIGNMENT.match(w))
    ]
    launchers = {PurePath(w).name for w in words if re.fullmatch(r"[^=]*[a-z]{2}", w)}
    transparent = not (launchers - _TRANSPARENT - {PurePath(cwd).name})
    return Command(known, argv, program, start, env, inner_env, cwd, transparent)


def find(argv: Sequence[str], names: Sequence[str]) -> tuple[Profile, int, int] | None:
    """The engine, the index of its program and the index of its first argument."""
    for known in map(profiles.engine, names):
        for at, word in enumerate(argv):
            for first, *rest in map(str.split, known.data["programs"]):
                if PurePath(word).name == first and list(argv[at + 1 :][: len(rest)]) == rest:
                    return known, _python_before(argv, at), at + 1 + len(rest)
            for module, *rest in map(str.split, known.data.get("modules", ())):
                named = (
                    (word == module and at > 0 and re.fullmatch(r"-\w*m|--module", argv[at - 1]))
                    or word == f"-m{module}"
                    or word.endswith(module.replace(".", "/") + ".py")
                )
                if named and list(argv[at + 1 :][: len(rest)]) == rest:
                    return known, _python_before(argv, at), at + 1 + len(rest)
    return None


def is_engine_itself(argv: Sequence[str], name: str) -> bool:
    """Whether a running process is the engine, and not a prefix that has it in its arguments."""
    found = find(argv, [name])
    return found is not None and found[1] == 0


def _python_before(argv: Sequence[str], at: int) -> int:
    for before in range(at - 1, -1, -1):
        if PYTHON.fullmatch(PurePath(argv[before]).name):
            return before if before == 0 or argv[before - 1] not in _NAMING_OPTIONS else at
        if not (argv[before].startswith("-") or (before and argv[before - 1] in ("-X", "-W"))):
            break
    return at


def _custom_entry_point(argv: Sequence[str], known: Profile) -> tuple[Profile, int, int]:
    """With --engine: the arguments start after `serve`, or else at the first long option."""
    program = next((i for i, w in enumerate(argv) if PYTHON.fullmatch(PurePath(w).name)), 0)
    for at in range(program + 1, len(argv)):
        if argv[at] == "serve" or argv[at].startswith("--"):
            return known, program, at + (argv[at] == "serve")
    return known, program, len(argv)


def _refuse_if_hidden(argv: Sequence[str], program: int | None) -> None:
    hiding = SHELLS | _ELSEWHERE | ({"sudo", "doas"} if os.geteuid() else set())
    if {"-w", "--wait"}.isdisjoint(argv[:program]):
        hiding.add("setsid")  # it forks and exits
    for at, word in enumerate(argv[:program] if program is not None else argv):
        name = PurePath(word).name
        if name not in hiding or (at and argv[at - 1] in _NAMING_OPTIONS):
            if program is None and word.startswith("--"):
                return
            continue
        if program is not None:
            inside = [*argv[:program], "autolaunch", *argv[program:]]
        else:
            inside = [_with_autolaunch(word) for word in argv]
        hint = (
            f"Put autolaunch inside it: {command_text.pasteable(inside)}"
            if inside != list(argv)
            else "Put autolaunch inside it, directly before the engine's own command."
        )
        raise UsageError(f"an engine cannot be supervised from outside {name}.\n{hint}")


def offset_in(script: str) -> int | None:
    """Where the engine's command starts in a shell's script."""
    words = list(re.finditer(r"[^\s;&|()]+", script))
    found = find([word[0] for word in words], profiles.engine_names())
    return words[found[1]].start() if found else None


def _with_autolaunch(script: str) -> str:
    at = offset_in(script)
    return script if at is None else f"{script[:at]}autolaunch {script[at:]}"


def _usual_form(known: Profile) -> str:
    return str(known.data["programs"][0])


def apply_env(prefix: Sequence[str], outer: Mapping[str, str]) -> tuple[dict[str, str], str]:
    env, cwd, inside = dict(outer), ".", False
    words = iter(prefix)
    for word in words:
        option, _, value = word.partition("=")
        if PurePath(word).name in ("env", "sudo") and "=" not in word:
            inside = True
        elif option == "--directory" or (inside and option in ("-C", "--chdir")):
            cwd = os.path.join(cwd, value or next(words, "."))
        elif inside and command_text.ASSIGNMENT.match(word):
            env[option] = value
        elif inside and word in ("-", "-i", "--ignore-environment"):
            env.clear()
        elif inside and (option == "--unset" or word.startswith("-u")):
            env.pop(
                value or word.removeprefix("--unset").removeprefix("-u") or next(words, ""), None
            )
        elif not word.startswith("-"):
            inside = False
    return env, cwd
