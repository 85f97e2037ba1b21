"""Locates the caches of downloaded models, and reads the variables that control downloads."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

_TRUE = ("1", "on", "yes", "true")
_VARIABLE = re.compile(r"\$(\w+)|\$\{([^}]{0,200})\}", re.ASCII)


def cache_home(env: Mapping[str, str]) -> Path:
    home = env.get("HOME") or os.path.expanduser("~")
    return Path(env.get("XDG_CACHE_HOME") or Path(home, ".cache"))


def hub_cache(env: Mapping[str, str]) -> Path:
    """Returns the cache that huggingface_hub would use in a process with this environment."""
    named = env.get("HF_HUB_CACHE") or env.get("HUGGINGFACE_HUB_CACHE")
    home = _expanded(env.get("HF_HOME") or str(cache_home(env) / "huggingface"), env)
    return Path(_expanded(named or os.path.join(home, "hub"), env))


def expand_user(path: str, env: Mapping[str, str]) -> str:
    """Works like os.path.expanduser, but takes HOME from the given environment."""
    if env.get("HOME") and path.partition("/")[0] == "~":
        return env["HOME"] + path[1:]
    return os.path.expanduser(path)


def every_cache(env: Mapping[str, str]) -> list[Path]:
    return [
        hub_cache(env),
        Path(env.get("LLAMA_CACHE") or cache_home(env) / "llama.cpp"),
        Path(env.get("MODELSCOPE_CACHE") or cache_home(env) / "modelscope"),
    ]


def is_offline(env: Mapping[str, str]) -> bool:
    return any(env.get(k, "").lower() in _TRUE for k in ("HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"))


def uses_modelscope(env: Mapping[str, str]) -> bool:
    return any(v.lower() in _TRUE for k, v in env.items() if k.endswith("_USE_MODELSCOPE"))


def _expanded(path: str, env: Mapping[str, str]) -> str:
    """Works like os.path.expandvars, but with the given environment, and also expands `~`."""
    return _VARIABLE.sub(lambda one: env.get(one[1] or one[2], one[0]), expand_user(path, env))
