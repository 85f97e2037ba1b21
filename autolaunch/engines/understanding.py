"""Finds what is not on the lists in profiles/understood/ and profiles/families.yaml.

Each finding is a clause for the operator. A command with any is launched as given.
"""

import fnmatch
import re
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from autolaunch import profiles
from autolaunch.engines import arguments
from autolaunch.engines.recognise import Command
from autolaunch.models.shape import Model

if TYPE_CHECKING:
    from autolaunch.engines.workload import Workload

_ANY = "any"
# A larger draft may be another copy of the model, of which only the prediction layer is loaded.
_LARGEST_DRAFT_SHARE = 0.2
_LONGEST_QUOTE = 60
_GENERATING_CLASS = re.compile(r"(.+)(?:For(?:CausalLM|ConditionalGeneration)|LMHeadModel)")


def not_understood(workload: "Workload") -> tuple[str, ...]:
    """Returns whatever keeps an estimate for this workload from being acted on."""
    clauses = [
        *workload.reading_errors,
        *workload.unknown_words,
        workload.opaque,
        unknown_family(workload) or _unknown_size(workload.model, workload.draft),
    ]
    if workload.version is None and workload.profile.data.get("distributions"):
        clauses.append(f"the version of {workload.profile.title}, which cannot be read")
    return tuple(dict.fromkeys(filter(None, clauses)))


def unknown_words(command: Command, parsed: arguments.Arguments) -> tuple[str, ...]:
    """Returns the flags, values and engine variables whose effect on memory is not known."""
    lists = profiles.read(f"understood/{command.profile.name}")
    return (
        *_in_flags(command.profile, parsed, lists["flags"]),
        *_in_variables(command, lists["variables"]),
    )


def unknown_keys(name: str, value: Any, known: Any) -> Iterator[str]:
    """`known` is `any`, a list of values, or a mapping of keys to one of these three."""
    if known == _ANY:
        return
    if not isinstance(known, Mapping):
        if str(value).lower() not in (str(one).lower() for one in known):
            yield f"the value {_shortened(value)} of {name}"
    elif value is not None:
        found = arguments.as_object(value)
        if not found and value not in ({}, "{}"):
            yield f"the value of {name}"
        for key, inner in found.items():
            if key in known:
                yield from unknown_keys(f"{name}.{key}", inner, known[key])
            else:
                yield f"the key {_shortened(key)} of {name}"


def unknown_family(workload: "Workload") -> str | None:
    """A class of another name may load the same config in its own way, so both must be known."""
    model, families = workload.model, profiles.read("families")
    if not model.config:
        return f"the model ({model.unknown or 'the command names none'})"
    lists = [families["gguf"]] if workload.adapter.reads_gguf else families["transformers"].values()
    known = _plain_names(*lists)
    model_type, classes = model.config.get("model_type"), model.config.get("architectures")
    for family in filter(None, (model.outer_type, model_type)):
        if _plain(family) not in known:
            return f"the model family {_shortened(family)}"
    for name in classes if isinstance(classes, list) else ():
        if _family_of_class(name) not in known:
            return f"the model's architecture {_shortened(name)}"
    return None if model_type or classes else "a model whose config names no family"


def is_exactly_modelled(model: Model) -> bool:
    """Returns whether the arithmetic gives this model's weights and KV cache without padding."""
    classes = model.config.get("architectures")
    name = model.config.get("model_type") or (
        _family_of_class(classes[0]) if classes and isinstance(classes, list) else ""
    )
    exact = _plain_names(profiles.read("families")["transformers"]["exact"])
    return _plain(name) in exact and not model.multimodal


def _unknown_size(model: Model, draft: Model | None) -> str | None:
    if model.unknown or model.files_disagree:
        return f"the model's size ({model.unknown or model.files_disagree})"
    if draft and draft.shape and model.shape:
        is_heavy = (draft.weights_bytes or 0) > _LARGEST_DRAFT_SHARE * (model.weights_bytes or 0)
        if is_heavy or draft.shape.layers >= model.shape.layers:
            return "how much of the draft model is loaded"
    return None


def _in_flags(
    known: profiles.Profile, parsed: arguments.Arguments, lists: Mapping[str, Any]
) -> Iterator[str]:
    restricted = lists["some_values"]
    for key in parsed.invalid:
        yield f"the value of {known.flags[key].label()}"
    for key, value in parsed.values.items():
        for spelling in filter(restricted.__contains__, known.flags[key].spellings):
            yield from unknown_keys(spelling, value, restricted[spelling])
    for name, words in parsed.words.items():
        if name in known.flags:
            continue
        if name in restricted:
            yield from unknown_keys(name, " ".join(words), restricted[name])
        elif name not in lists["any_value"] and not _is_switched_off(name, known, lists):
            yield f"the flag {_shortened(name)}"


def _is_switched_off(name: str, known: profiles.Profile, lists: Mapping[str, Any]) -> bool:
    """`--no-NAME` switches a flag off, and so does `NAME: false` in a config file."""
    positive = "--" + name.removeprefix("--no-")
    is_known = positive in lists["any_value"] or arguments.resolve(positive, known, None)
    return bool(known.data["syntax"].get("config_holds_flags") and is_known)


def _in_variables(command: Command, lists: Mapping[str, Any]) -> Iterator[str]:
    modelled = {flag.variable for flag in command.profile.flags.values()}
    restricted = lists.get("some_values", {})
    for name, value in sorted(command.env.items()):
        if name in restricted:
            yield from unknown_keys(name, value, restricted[name])
        elif (
            name.startswith(tuple(lists["prefixes"]))
            and name not in modelled
            and not any(fnmatch.fnmatchcase(name, pattern) for pattern in lists["any_value"])
        ):
            yield f"the variable {_shortened(name)}"


def _family_of_class(name: object) -> str | None:
    """Returns None for a class that generates no text, since it may keep no KV cache."""
    text = str(name)
    if match := _GENERATING_CLASS.fullmatch(text):
        return _plain(match[1])
    is_chat_model = "Chat" in text and text.endswith("Model")
    return _plain(text.removesuffix("Model")) if is_chat_model else None


def _plain_names(*lists: list[str]) -> frozenset[str]:
    return frozenset(_plain(name) for names in lists for name in names)


def _plain(name: object) -> str:
    """Qwen3_5Moe and qwen3_5_moe are one family."""
    return str(name).lower().replace("_", "").replace("-", "")


def _shortened(value: object) -> str:
    text = str(value)
    return text if len(text) <= _LONGEST_QUOTE else f"{text[:_LONGEST_QUOTE]}..."
