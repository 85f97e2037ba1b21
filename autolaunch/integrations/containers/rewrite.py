"""Rewrites a `docker run` command to mount the build and put autolaunch before the engine."""

import math
import re
import shlex
from collections.abc import Sequence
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
_CLEAN_UP_S = 60  # after the engine's grace period, for SIGKILL and the release of GPU memory


def rewrite(
    line: RunLine, build: str, own: Sequence[str], options: Options, added: Sequence[str]
) -> tuple[str, list[str]]:
    """Returns the new command, and notes. `own` are autolaunch's options, `added` docker's."""
    notes: list[str] = []
    start = images.start(line)
    entry_point, default_arguments = start or images.Start([])
    arguments = list(line.arguments or default_arguments)
    whole = [*entry_point, *arguments]
    if any(_OURS in word for word in whole) or PROGRAM in (*entry_point, *arguments[:1]):
        raise UsageError("this command already runs autolaunch in the container: run it as it is")

    found = recognise.find(whole, profiles.engine_names())
    script = None if found else _script(whole)
    first: str | None
    if script is not None:
        whole[script], command = _into_script(whole[script], own, notes)
        first, *arguments = whole
    elif found and 0 < len(entry_point) <= found[1] and entry_point[-1].endswith(".sh"):
        # Such a script prepares the environment, as NVIDIA's does, and then runs its arguments.
        notes.append(f"the entry point {entry_point[-1]} stays, and starts autolaunch")
        first, command, arguments = None, arguments, [_OURS, *own, *arguments]
    elif found or (options.engine and start and whole):
        first, command, arguments = _OURS, whole, [*own, *whole]
    else:
        raise UsageError(_no_engine(line, start, whole))
    if start is None:
        notes.append(f"{line.image} has not been pulled, so it is assumed to have no entry point")

    kept = [o for o in line.options if not (first and o.name == "--entrypoint")]
    ours = ["-v", f"{build}:{_MOUNT}:ro", *added, *(["--entrypoint", first] if first else [])]
    # The engine's config file is not read, since it is in the container.
    workload = Workload(recognise.recognise(command, {}, options.engine))
    stop_s = math.ceil(Service(workload, options).grace_s) + _CLEAN_UP_S
    given_s = line.values("--stop-timeout")[-1:]
    if not given_s or (given_s[0].isdecimal() and float(given_s[0]) < stop_s):
        kept = [o for o in kept if o.name != "--stop-timeout"]
        ours += ["--stop-timeout", str(stop_s)]
        if given_s:
            notes.append(f"--stop-timeout {given_s[0]} -> {stop_s}, so that the engine can drain")
    theirs = [word for option in kept for word in _spelled(option)]
    words = [*line.tool, *line.verb, *ours, *theirs, line.image, *arguments]

    hidden = _secrets(line, words)
    if hidden:
        notes.append(f"secrets are left out: first set {', '.join(hidden.values())}")
    return " ".join(_pasteable(word, hidden) for word in words), notes


def _spelled(option: Option) -> Sequence[str]:
    """`-eNAME=value` becomes two words, so that a secret can be recognised by its name."""
    if option.name == "-e" and option.value and len(option.words) == 1:
        return [option.words[0].partition("e")[0] + "e", option.value]
    return option.words


def _script(words: Sequence[str]) -> int | None:
    """Returns the index of the word that is a shell script starting an engine, or None."""
    for at, word in enumerate(words):
        after_shell = any(PurePath(before).name in recognise.SHELLS for before in words[:at])
        if after_shell and recognise.offset_in(word) is not None:
            return at
    return None


def _into_script(script: str, own: Sequence[str], notes: list[str]) -> tuple[str, list[str]]:
    """Returns the script with autolaunch inserted, and the engine's command, roughly split."""
    at = recognise.offset_in(script)
    before, after = script[:at], script[at:]
    leading = re.split(r";|&&|\n", before.replace("\\\n", " "))[-1].split()
    command, *later = re.split(r"[;|\n]|(?<!>)&", after.replace("\\\n", " ").strip())
    if not later and all(map(command_text.ASSIGNMENT.match, leading)):
        before += "exec "
    elif later or leading[-1] != "exec":
        notes.append("a shell does not forward stop signals: run autolaunch last, with exec")
    return f"{before}{shlex.join([_OURS, *own])} {after}", command.split()


def _no_engine(line: RunLine, start: images.Start | None, whole: Sequence[str]) -> str:
    if start is None:
        return (
            f"the entry point of {line.image} is not known, so the engine cannot be found.\n"
            f"Pull the image and try again, or name its program with {line.name}'s --entrypoint."
        )
    program = PurePath(whole[0]).name if whole else "nothing"
    return (
        f"{line.image} runs {program}, which autolaunch does not recognise as an engine.\n"
        f"In a script, put `exec {_OURS}` before the engine's own line and mount the build at "
        f"{_MOUNT}. If the program takes an engine's flags, name that engine with --engine."
    )


def _secrets(line: RunLine, words: Sequence[str]) -> dict[str, str]:
    names = line.values("--secret")  # podman's --secret takes a name, not the secret itself
    hidden = {
        value: name for value, name in command_text.secrets(words).items() if value not in names
    }
    return hidden | dict.fromkeys(filter(None, line.values("--creds")), "REGISTRY_CREDENTIALS")


def _pasteable(word: str, hidden: dict[str, str]) -> str:
    """`${NAME:?}` makes the shell refuse an unset secret, since an empty key means no key."""
    parts = (
        f'"${{{name}:?}}"' if name else _quote(part)
        for part, name in command_text.split(word, hidden)
    )
    return "".join(parts) or "''"


def _quote(part: str) -> str:
    return shlex.quote(part) if text.printable(part) == part else command_text.pasteable([part])
