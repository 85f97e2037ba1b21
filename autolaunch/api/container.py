"""Takes the engine's command out of a `docker run` line, so that it can be planned from outside."""

import os
import re
import shlex
from collections.abc import Callable, Mapping, Sequence
from pathlib import PurePath, PurePosixPath

from autolaunch import profiles
from autolaunch.core import shell_words
from autolaunch.core.failure import UsageError
from autolaunch.engines import command_text, recognise
from autolaunch.integrations.containers import images, run_line
from autolaunch.integrations.containers.run_line import RunLine

# The container inherits no variable. These only help us to read the model from here.
_FOR_READING = re.compile(r"(?i)HF_\w+|HOME|PATH|XDG_CACHE_HOME|\w+_proxy|SSL_\w+|\w+_CA_BUNDLE")
_PATHS_INSIDE = ("HF_HOME", "HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE", "LLAMA_CACHE")
_USUAL_HF_HOME = "/root/.cache/huggingface"
_RELEASE_TAG = re.compile(
    r"(?:vllm-openai[\w-]{0,20}|sglang|tensorrt-llm/release):v?(\d+\.\d+\.\d+)"
)

Wrap = Callable[[recognise.Command], list[str]]


def read(
    argv: Sequence[str], env: Mapping[str, str], engine: str | None
) -> tuple[list[str], dict[str, str], list[str], str | None, Wrap] | None:
    """Returns the fields of a `Given`, or None if the command starts no container."""
    if (line := run_line.read(argv)) is None:
        return None
    entry_point, default_arguments = images.start(line) or images.Start([])
    whole = [*entry_point, *(line.arguments or default_arguments)]
    inside, put_back = _engine_command(line, whole, engine)
    mounts, variables = _mounts(line), _variables(line, env)
    on_host = [_on_host(word, mounts) for word in inside]
    spelled = dict(zip(on_host, inside, strict=True))

    def wrap(command: recognise.Command) -> list[str]:
        edited = put_back([spelled.get(word, word) for word in command.argv])
        added = [f"--env={k}={v}" for k, v in command.edited_variables.items() if v is not None]
        options = [word for option in line.options for word in option.words]
        return [*line.tool, *line.verb, *options, *added, line.image, *edited[len(entry_point) :]]

    notes = [f"the engine's command is taken from inside the {line.name} container"]
    if line.values("--env-file"):
        notes.append("the variables of --env-file are not read")
    for name in _PATHS_INSIDE:
        inner = variables.pop(name, _USUAL_HF_HOME if name == "HF_HOME" else "")
        if (outer := _on_host(inner, mounts)) != inner:
            variables[name] = outer
    ours = {name: value for name, value in env.items() if _FOR_READING.fullmatch(name)}
    tag = _RELEASE_TAG.search(line.image)
    return on_host, ours | variables, notes, tag[1] if tag else None, wrap


def _engine_command(
    line: RunLine, whole: list[str], engine: str | None
) -> tuple[list[str], Callable[[list[str]], list[str]]]:
    """Also returns a function that puts another command in its place."""
    if found := recognise.find(whole, profiles.engine_names()):
        return whole[found[1] :], lambda edited: [*whole[: found[1]], *edited]
    for at, script in enumerate(whole):
        after_shell = any(PurePath(word).name in recognise.SHELLS for word in whole[:at])
        if after_shell and (start := recognise.offset_in(script)) is not None:
            end = start + len(shell_words.first_command(script[start:]))
            return shell_words.split(script[start:end]), _into_script(whole, at, start, end)
    if engine and whole and not whole[0].startswith("-"):
        return whole, list
    raise UsageError(
        f"no known engine is in this {line.name} command, or in the entry point of {line.image}.\n"
        f"Pull the image, or name its program with {line.name}'s --entrypoint, "
        "or give the engine's own command instead."
    )


def _into_script(
    whole: list[str], at: int, start: int, end: int
) -> Callable[[list[str]], list[str]]:
    script = whole[at]

    def put_back(edited: list[str]) -> list[str]:
        # A variable in the script has to stay one that the shell expands.
        quoted = (f'"{w}"' if re.fullmatch(r"\$\{?\w+\}?", w) else shlex.quote(w) for w in edited)
        return [*whole[:at], script[:start] + " ".join(quoted) + script[end:], *whole[at + 1 :]]

    return put_back


def _variables(line: RunLine, env: Mapping[str, str]) -> dict[str, str]:
    found = {}
    for word in line.values("-e", "--env"):
        name, _, value = word.partition("=")
        if command_text.ASSIGNMENT.match(word) or name in env:
            found[name] = value if "=" in word else env[name]
    gpus = "".join(line.values("--gpus")[-1:]).strip("\"'")
    if "CUDA_VISIBLE_DEVICES" not in found:
        if gpus.startswith("device="):
            found["CUDA_VISIBLE_DEVICES"] = gpus.removeprefix("device=")
        elif re.fullmatch("[1-9][0-9]?", gpus):
            found["CUDA_VISIBLE_DEVICES"] = ",".join(map(str, range(int(gpus))))
    return found


def _mounts(line: RunLine) -> dict[str, str]:
    """Returns the host's folder for each folder in the container. A named volume has none."""
    pairs = [(*word.split(":"), "")[:2] for word in line.values("-v", "--volume")]
    for word in line.values("--mount"):
        keys = dict(part.partition("=")[::2] for part in word.split(","))
        target = keys.get("target") or keys.get("dst") or keys.get("destination")
        pairs.append((keys.get("source") or keys.get("src") or "", target or ""))
    return {
        inner: os.path.expanduser(outer)
        for outer, inner in pairs
        if inner.startswith("/") and outer.startswith(("/", ".", "~"))
    }


def _on_host(word: str, mounts: Mapping[str, str]) -> str:
    flag = word[: word.find("=") + 1] if word.startswith("-") else ""
    path = PurePosixPath(word.removeprefix(flag))
    for inner in sorted(mounts, key=len, reverse=True):
        if path.is_relative_to(inner):
            return flag + str(PurePosixPath(mounts[inner], path.relative_to(inner)))
    return word
