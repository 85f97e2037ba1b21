"""What a container would run: the image's entry point, and its arguments."""

import contextlib
import json
import os
import re
from dataclasses import dataclass, field
from pathlib import PurePath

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


@dataclass(frozen=True)
class Start:
    entry_point: list[str]
    default_arguments: list[str] = field(default_factory=list)


def start(line: RunLine) -> Start | None:
    """None where the image is neither official nor here. Nothing is pulled."""
    if typed := line.values("--entrypoint"):
        return Start(_typed_entry_point(typed[-1], line.name))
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


def _typed_entry_point(typed: str, tool: str) -> list[str]:
    if tool == "podman" and typed.startswith("["):
        with contextlib.suppress(ValueError, RecursionError):
            return _words(json.loads(typed))
    return [typed] if typed else []


def _inspect(line: RunLine) -> Start | None:
    tool = []
    for word in line.tool:
        tool += [word, "-n"] if PurePath(word).name in ("sudo", "doas") else [word]  # no prompt
    question = [*tool, "image", "inspect", "--format", "{{json .Config}}", line.image]
    config = blocking.program(question, os.environ, _TIMEOUT_S)
    if not isinstance(config, dict):
        return None
    return Start(_words(config.get("Entrypoint")), _words(config.get("Cmd")))


def _words(value: object) -> list[str]:
    return [str(word) for word in value] if isinstance(value, list) else []
