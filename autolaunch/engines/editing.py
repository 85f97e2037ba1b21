"""Applies edits to a command line, to its variables, and to a copy of its config file."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from autolaunch.core.edit import Edit
from autolaunch.core.settings import AUTO
from autolaunch.engines import arguments
from autolaunch.engines.recognise import Command, apply_env

if TYPE_CHECKING:
    from autolaunch.engines.workload import Workload


def apply(workload: "Workload", edits: Sequence[Edit]) -> "Workload":
    """Makes the edits in order. A value that the user set is replaced where it stands."""
    overlay = workload.adapter.config_edits(workload, edits)
    for edit in workload.adapter.command_edits(workload, edits):
        flag = workload.profile.flags.get(edit.target)
        if flag and flag.variable and not flag.names:
            edit = edit._replace(target=flag.variable)
        if edit.target.startswith("-") or edit.target in workload.profile.flags:
            command = _edit_flag(workload, edit)
            workload = replace(_edit_flag_in_config(workload, edit), command=command)
        else:
            workload = replace(workload, command=_edit_variable(workload.command, edit))
    if not overlay:
        return workload
    where = workload.flags.config or f"a file for {workload.label('config')}"
    changes = (*workload.config_changes, f"with this in {where}: {json.dumps(overlay)}")
    return replace(workload, config=_overlaid(workload.config, overlay), config_changes=changes)


def spell(target: str, value: object) -> str:
    if target == "context" and value == AUTO:
        return "auto"
    return f"{value:g}" if isinstance(value, float) else str(value)


def _edit_flag(workload: "Workload", edit: Edit) -> Command:
    command, argv = workload.command, list(workload.command.argv)
    flag = workload.profile.flags.get(edit.target)
    identity = arguments.identify(edit.target, workload.profile, workload.version)
    spans = workload.arguments.spans.get(identity, [])
    if edit.action == "rename":
        for span in spans:
            argv[span.start] = edit.new + argv[span.start].removeprefix(_name(argv[span.start]))
        return replace(command, argv=tuple(argv))
    values = edit.new if isinstance(edit.new, tuple) else () if edit.new is True else (edit.new,)
    words = [spell(edit.target, value) for value in values]
    name, equals, _ = argv[spans[-1].start].partition("=") if spans else ("", "", "")
    if edit.action == "set" and words and spans and name == _name(name):
        inline = equals and len(words) == 1
        argv[spans[-1]] = [f"{name}={words[0]}"] if inline else [name, *words]
        return replace(command, argv=tuple(argv))
    for span in reversed(spans):
        del argv[span.start : _end_of_removal(edit, span, argv[span.start])]
    if edit.action == "set":
        end = argv.index("--", command.start) if "--" in argv[command.start :] else len(argv)
        argv[end:end] = [*((flag and flag.words(workload.version)) or [edit.target]), *words]
    return replace(command, argv=tuple(argv))


def _end_of_removal(edit: Edit, span: slice, word: str) -> int:
    """A migration knows how many words an old flag takes, where `span` is only a guess."""
    if edit.old is True or "=" in word:
        return int(span.start + 1)
    is_counted = edit.action == "remove" and isinstance(edit.old, tuple)
    return int(span.start + 1 + len(edit.old) if is_counted else span.stop)


def _name(word: str) -> str:
    """Returns the flag without its `.key` or its `=value`."""
    return word.partition("=")[0].partition(".")[0]


def _edit_flag_in_config(workload: "Workload", edit: Edit) -> "Workload":
    """A flag that is set needs no edit there, since the command line outranks the file."""
    profile, version, config = workload.profile, workload.version, dict(workload.config)
    if edit.action == "set" or not profile.data["syntax"].get("config_holds_flags"):
        return workload
    identity, changes = arguments.identify(edit.target, profile, version), workload.config_changes
    for key in workload.config:
        if arguments.identify(f"--{key}", profile, version) == identity:
            value, clause = config.pop(key), f"without {key}"
            if edit.action == "rename":
                config[edit.new.lstrip("-")] = value
                clause = f"with {edit.new.lstrip('-')} in place of {key}"
            changes += (f"{clause} in {workload.flags.config}",)
    return replace(workload, config=config, config_changes=changes)


def _edit_variable(command: Command, edit: Edit) -> Command:
    if edit.action == "set":
        return _with_variable(command, edit.target, spell(edit.target, edit.new))
    value, command = command.env.get(edit.target), _with_variable(command, edit.target, None)
    is_moved = edit.action == "rename" and value is not None
    return _with_variable(command, edit.new, value) if is_moved else command


def _with_variable(command: Command, name: str, value: str | None) -> Command:
    """An `env` prefix would override our value, so a variable that it sets is changed there."""
    prefix, rest = command.argv[: command.program], command.argv[command.program :]
    is_in_prefix = any(word.startswith(f"{name}=") for word in prefix)
    edited = (f"{name}={value}" if word.startswith(f"{name}=") else word for word in prefix)
    kept = [word for word in edited if value is not None or not word.startswith(f"{name}=")]
    outside = {} if is_in_prefix and value is not None else {name: value}
    if apply_env(kept, _updated(command.outer_env, outside))[0].get(name) != value:
        kept, outside = [*kept, "env", f"{name}={value}"], {}  # the prefix unsets it
    return replace(
        command,
        argv=(*kept, *rest),
        program=len(kept),
        start=command.start + len(kept) - len(prefix),
        env=_updated(command.env, {name: value}),
        outer_env=_updated(command.outer_env, outside),
        edited_variables={**command.edited_variables, **outside},
    )


def _updated(env: Mapping[str, str], changes: Mapping[str, str | None]) -> dict[str, str]:
    return {name: value for name, value in {**env, **changes}.items() if value is not None}


def _overlaid(config: Mapping[Any, Any], overlay: Mapping[str, Any]) -> dict[Any, Any]:
    merged = dict(config)
    for key, value in overlay.items():
        both = isinstance(value, dict) and isinstance(merged.get(key), dict)
        merged[key] = merged[key] | value if both else value
    return merged
