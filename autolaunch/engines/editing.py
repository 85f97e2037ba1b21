"""Writes changed settings into an engine's command line and variables."""

from autolaunch.core.settings import AUTO, Values
from autolaunch.core.versions import Version
from autolaunch.engines.arguments import Arguments
from autolaunch.engines.recognise import Command


def edit(
    command: Command, typed: Arguments, changes: Values, version: Version | None
) -> tuple[list[str], dict[str, str]]:
    """The new command line and variables. A typed value is replaced where it stands."""
    argv, appended, variables = list(command.argv), [], {}
    for key, value in changes.items():
        flag = command.profile.flags[key]
        words, value_text = flag.words(version), spell(key, value)
        if key in typed.places and flag.type != "switch":
            old = argv[typed.places[key]]
            name = old.partition("=")[0] + "=" if old.startswith("-") and "=" in old else ""
            argv[typed.places[key]] = name + value_text
        elif words:
            appended += words if flag.type == "switch" else [*words, value_text]
        elif flag.variable:
            variables[flag.variable] = value_text
    end = argv.index("--", command.start) if "--" in argv[command.start :] else len(argv)
    argv[end:end] = appended
    return set_variables(command, argv, variables)


def set_variables(
    command: Command, argv: list[str], variables: dict[str, str]
) -> tuple[list[str], dict[str, str]]:
    """A variable that an `env` prefix sets would override ours, so it is changed there."""
    outer = dict(variables)
    for at, word in enumerate(argv[: command.program]):
        if "=" in word and (name := word.partition("=")[0]) in variables:
            argv[at] = f"{name}={variables[name]}"
            outer.pop(name, None)
    return argv, outer


def spell(key: str, value: object) -> str:
    if key == "context" and value == AUTO:
        return "auto"
    return f"{value:g}" if isinstance(value, float) else str(value)
