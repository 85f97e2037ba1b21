"""Finds the entry point and the default arguments of a container image."""

import contextlib
import json
import os
import re
from pathlib import PurePath
from typing import NamedTuple

from autolaunch.core import blocking, versions
from autolaunch.integrations.containers.run_line import RunLine

_TIMEOUT_S = 10
_VLLM = re.compile(r"(?:^|/)vllm/vllm-openai[\w-]{0,20}(?::([^@]{1,128}))?(?:@|$)")
# Up to 0.11.0, `vllm serve` refuses the --model that these images were given.
_VLLM_BEFORE_SERVE = "<0.11.1"
_OFFICIAL = {
    r"(?:ggml-org|ggerganov)/llama\.cpp:server": ["/app/llama-server"],
    r"lmsysorg/sglang(?:[:@]|$)": [],
    r"nvidia/tensorrt-llm/release(?:[:@]|$)": ["/opt/nvidia/nvidia_entrypoint.sh"],
}


class Start(NamedTuple):
    entry_point: list[str]
    default_arguments: tuple[str, ...] = ()


def start(line: RunLine) -> Start | None:
    """Returns None if the image is neither official nor already pulled. It never pulls one."""
    if given := line.values("--entrypoint"):
        return Start(_given_entry_point(given[-1], line.name))
    if vllm := _VLLM.search(line.image):
        version = versions.parse(vllm[1])
        if versions.within(version, _VLLM_BEFORE_SERVE):
            return Start(["python3", "-m", "vllm.entrypoints.openai.api_server"])
        # `latest` is whatever was last pulled.
        return (None if version else _inspect(line)) or Start(["vllm", "serve"])
    for name, entry_point in _OFFICIAL.items():
        if re.search(f"(?:^|/){name}", line.image):
            return Start(entry_point)
    return _inspect(line)


def _given_entry_point(given: str, tool: str) -> list[str]:
    if tool == "podman" and given.startswith("["):
        with contextlib.suppress(ValueError, RecursionError):
            return _words(json.loads(given))
    return [given] if given else []


def _inspect(line: RunLine) -> Start | None:
    tool = []
    for word in line.tool:
        tool += [word, "-n"] if PurePath(word).name in ("sudo", "doas") else [word]  # no prompt
    argv = [*tool, "image", "inspect", "--format", "{{json .Config}}", line.image]
    config = blocking.program(argv, os.environ, _TIMEOUT_S)
    if not isinstance(config, dict):
        return None
    return Start(_words(config.get("Entrypoint")), tuple(_words(config.get("Cmd"))))


def _words(value: object) -> list[str]:
    return [str(word) for word in value] if isinstance(value, list) else []
