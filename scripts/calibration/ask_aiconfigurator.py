"""Runs in aiconfigurator's environment. Reads requests as JSON, and prints its estimates."""

import json
import sys

from aiconfigurator_core.sdk.memory import estimate_kv_cache
from aiconfigurator_core.sdk.perf_database import get_latest_database_version


def answer(request: dict) -> dict:
    version = get_latest_database_version(request["system"], request["backend"])
    try:
        return estimate_kv_cache(backend_version=version, allow_naive_fallback=True, **request)
    except Exception as error:
        return {"error": f"{type(error).__name__}: {error}"[:100]}


print(json.dumps([answer(request) for request in json.load(sys.stdin)], default=str))
