"""A `docker run` line, again with the build mounted and autolaunch in front of the engine."""

import math
import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePath

from autolaunch import profiles
from autolaunch.core import text
from autolaunch.core.failure import UsageError
from autolaunch.core.options import Options
from autolaunch.engines import command_text, recognise
from autolaunch.engines.workload import Workload
from autolaunch.integrations.containers import images
from autolaunch.integrations.containers.inside import PROGRAM
from autolaunch.integrations.containers.run_line import Option, RunLine
from autolaunch.integrations.service import Service

_MOUNT = "/opt/autolaunch"
_OURS = f"{_MOUNT}/{PROGRAM}"
_CLEAN_UP_S = 60  # after the engine's own time to stop: SIGKILL, and the return of its memory


@dataclass(frozen=True)
class Rewritten:
    text: str
    notes: list[str]


def rewrite(
    line: RunLine, build: str, own: Sequence[str], options: Options, added: Sequence[str]
) -> Rewritten:
    """`own` are autolaunch's words, and `added` are further options for the container."""
    notes: list[str] = []
    start = images.start(line)
    entry_point = start.entry_point if start else []
    arguments = list(line.arguments or (start.default_arguments if start else ()))
    whole = [*entry_point, *arguments]
    if any(_OURS in word for word in whole) or PROGRAM in (*entry_point, *arguments[:1]):
        raise UsageError("this line has autolaunch inside it already: run it as it is")

    found = recognise.find(whole, profiles.engine_names())
    script = None if found else _script(whole)
    first: str | None
    if script is not None:
        whole[script], command = _into_script(whole[script], own, notes)
        first, *arguments = whole
    elif found and 0 < len(entry_point) <= found[1] and entry_point[-1].endswith(".sh"):
        # Such a script prepares the environment, as NVIDIA's does, and then becomes its arguments.
        notes.append(f"the entry point {entry_point[-1]} stays, and starts autolaunch")
        first, command, arguments = None, arguments, [_OURS, *own, *arguments]
    elif found or (options.engine and start and whole):
        first, command, arguments = _OURS, whole, [*own, *whole]
    else:
        raise UsageError(_no_engine(line, start, whole))
    if start is None:
        notes.append(f"{line.image} is not here, and is taken to have no entry point of its own")

    kept = [o for o in line.options if not (first and o.name == "--entrypoint")]
    ours = ["-v", f"{build}:{_MOUNT}:ro", *added, *(["--entrypoint", first] if first else [])]
    stop_s = math.ceil(_grace_s(command, options)) + _CLEAN_UP_S
    typed_s = line.values("--stop-timeout")[-1:]
    if not typed_s or (typed_s[0].isdecimal() and float(typed_s[0]) < stop_s):
        kept = [o for o in kept if o.name != "--stop-timeout"]
        ours += ["--stop-timeout", str(stop_s)]
        if typed_s:
            notes.append(f"--stop-timeout {typed_s[0]} -> {stop_s}, so that the engine can drain")
    theirs = [word for option in kept for word in _spelled(option)]
    words = [*line.tool, *line.verb, *ours, *theirs, line.image, *arguments]

    hidden = _secrets(line, words)
    if hidden:
        notes.append(f"secrets are left out: first set {', '.join(hidden.values())}")
    return Rewritten(" ".join(_pasteable(word, hidden) for word in words), notes)


def _spelled(option: Option) -> Sequence[str]:
    """`-eNAME=value` becomes two words, so that a secret is known by its own name."""
    if option.name == "-e" and option.value and len(option.words) == 1:
        return [option.words[0].partition("e")[0] + "e", option.value]
    return option.words


def _script(words: Sequence[str]) -> int | None:
    """The index of a shell's script that starts an engine."""
    for at, word in enumerate(words):
        after_shell = any(PurePath(before).name in recognise.SHELLS for before in words[:at])
        if after_shell and recognise.offset_in(word) is not None:
            return at
    return None


def _into_script(script: str, own: Sequence[str], notes: list[str]) -> tuple[str, list[str]]:
    """Also returns the engine's words, as far as they can be told without a shell."""
    at = recognise.offset_in(script)
    before, after = script[:at], script[at:]
    leading = re.split(r";|&&|\n", before.replace("\\\n", " "))[-1].split()
    command, *later = re.split(r"[;|\n]|(?<!>)&", after.replace("\\\n", " ").strip())
    if not later and all(map(command_text.ASSIGNMENT.match, leading)):
        before += "exec "
    elif later or leading[-1] != "exec":
        notes.append("a shell passes no stop signal on: make autolaunch its last command, by exec")
    return f"{before}{shlex.join([_OURS, *own])} {after}", command.split()


def _grace_s(command: Sequence[str], options: Options) -> float:
    """The engine's config file is not read, since it is in the container."""
    workload = Workload(recognise.recognise(command, {}, options.engine))
    return Service(workload, options).grace_s


def _no_engine(line: RunLine, start: images.Start | None, whole: Sequence[str]) -> str:
    if start is None:
        return (
            f"{line.name} hides the engine, and the entry point of {line.image} is not known.\n"
            f"Pull the image and ask again, or name its program with {line.name}'s --entrypoint."
        )
    program = PurePath(whole[0]).name if whole else "nothing"
    return (
        f"{line.name} hides the engine: {line.image} runs {program}, which shows no known one.\n"
        f"In a script, put `exec {_OURS}` before the engine's own line and mount the build at "
        f"{_MOUNT}; for a program that takes an engine's flags, name that engine with --engine."
    )


def _secrets(line: RunLine, words: Sequence[str]) -> dict[str, str]:
    names = line.values("--secret")  # podman's: the name of a secret, which is none itself
    hidden = {
        value: name for value, name in command_text.secrets(words).items() if value not in names
    }
    return hidden | dict.fromkeys(filter(None, line.values("--creds")), "REGISTRY_CREDENTIALS")


def _pasteable(word: str, hidden: dict[str, str]) -> str:
    """The shell refuses the line while a secret is unset: an empty key would open the server."""
    parts = (
        f'"${{{name}:?}}"' if name else _quote(part)
        for part, name in command_text.split(word, hidden)
    )
    return "".join(parts) or "''"


def _quote(part: str) -> str:
    return shlex.quote(part) if text.printable(part) == part else command_text.pasteable([part])
