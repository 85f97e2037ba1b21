"""Writes out the recipe that an engine runs when it is given nothing but a model."""

import shlex

from autolaunch.core import blocking
from autolaunch.engines import command_text
from autolaunch.engines.recognise import Command

_TIMEOUT_S = 120  # it imports the engine and torch first


def written_out(command: Command) -> list[str] | None:
    """Returns the command with the recipe's variables and flags, or None if the engine has none.

    With --dry-run the engine prints `NAME=value ... sglang serve FLAGS`, over several lines.
    """
    printed = blocking.output([*command.argv, "--dry-run"], command.outer_env, _TIMEOUT_S) or ""
    usual = command.profile.data["programs"][0].split()
    lines = [line for line in printed.splitlines() if not line.lstrip().startswith("#")]
    for line in reversed("\n".join(lines).replace("\\\n", " ").splitlines()):
        try:
            words = shlex.split(line)
        except ValueError:  # a line of its log
            continue
        first = next((at for at, w in enumerate(words) if not command_text.ASSIGNMENT.match(w)), 0)
        if words[first : first + len(usual)] == usual:
            return _with_recipe(command, words[:first], words[first + len(usual) :])
    return None


def _with_recipe(command: Command, assignments: list[str], flags: list[str]) -> list[str]:
    """As in the engine, a variable that is already set wins over the recipe's."""
    unset = [word for word in assignments if word.partition("=")[0] not in command.env]
    prefix, program = command.argv[: command.program], command.argv[command.program : command.start]
    return [*prefix, *(["env", *unset] if unset else []), *program, *flags]
