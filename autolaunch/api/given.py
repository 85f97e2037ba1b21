"""Finds the engine's command in what people have: a model's name, or a `docker run` line."""

import os
import re
import shutil
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from autolaunch import profiles
from autolaunch.core import shell_words
from autolaunch.core.failure import UsageError
from autolaunch.engines import command_text, recognise
from autolaunch.engines.workload import Workload
from autolaunch.messages import words

# A bare `sglang serve MODEL` would run a recipe, whose memory cannot be known.
_COMMANDS = {
    "vllm": ("vllm", "serve"),
    "sglang": ("python", "-m", "sglang.launch_server", "--model-path"),
    "trtllm": ("trtllm-serve",),
    "llamacpp": ("llama-server", "-m"),
}
_HUB_PAGE = re.compile(r"https?://(?:huggingface\.co|hf\.co)/([\w.-]+/[\w.-]+)(?:/tree/main)?/?")
_NAMES_A_MODEL = ("--model", "--model-path", "-m", "-hf")


class Given(NamedTuple):
    argv: Sequence[str]
    """The engine's own command, with the paths that its files have on this machine."""
    env: Mapping[str, str]
    notes: Sequence[str] = ()
    version: str | None = None
    in_container: Callable[[recognise.Command], list[str]] | None = None
    """Puts the engine's command, after any edits, back into the user's `docker run` line."""

    def command(self, workload: Workload) -> list[str]:
        command = workload.command
        argv = self.in_container(command) if self.in_container else command.argv
        return command_text.masked(argv)

    def command_line(self, workload: Workload) -> str:
        line, command = words.command_line(workload), workload.command
        if self.in_container is None:
            return line
        return command_text.pasteable(self.in_container(command)) + line.removeprefix(command.text)


def understand(argv: Sequence[str], env: Mapping[str, str], engine: str | None) -> Given:
    argv = list(map(str, argv))
    if len(argv) == 1 and re.search(r"\s", argv[0]) and not os.path.exists(argv[0]):
        argv = shell_words.split(argv[0])  # the whole command was pasted in quotes
    if not argv:
        raise UsageError("no command or model was given, such as Qwen/Qwen3-8B")
    if any(word.endswith(("docker", "podman")) for word in argv):
        from autolaunch.api import container  # slow to import

        if found := container.read(argv, env, engine):
            return Given(*found)
    return Given(_serving(argv, engine) if starts_with_a_model(argv) else argv, env)


def starts_with_a_model(argv: Sequence[str]) -> bool:
    """The first word is then no program, and only flags follow it."""
    first, *rest = argv
    if first.startswith("-") or (rest and not rest[0].startswith("-")) or "\0" in first:
        return False
    if not first or command_text.ASSIGNMENT.match(first) or first in profiles.engine_names():
        return False
    if any(word.partition("=")[0] in _NAMES_A_MODEL for word in rest):
        return False
    if recognise.find(argv, profiles.likely_engines(argv)):
        return False
    if os.path.isdir(first) or first.endswith((".gguf", "config.json")):
        return True
    return not (os.path.isfile(first) or shutil.which(first) or first.endswith((".py", ".sh")))


def _serving(argv: Sequence[str], engine: str | None) -> list[str]:
    model, *flags = argv
    if page := _HUB_PAGE.fullmatch(model):
        model = page[1]
    elif os.path.basename(model) == "config.json":
        model = os.path.dirname(model) or "."
    is_file = model.endswith(".gguf")
    is_gguf = is_file or model.lower().partition(":")[0].endswith("-gguf")
    engine = engine or ("llamacpp" if is_gguf else "vllm")
    if engine == "llamacpp" and not (is_file or os.path.exists(model)):
        return ["llama-server", "-hf", model, *flags]
    return [
        *(_COMMANDS.get(engine) or profiles.engine(engine).data["programs"][0].split()),
        model,
        *flags,
    ]
