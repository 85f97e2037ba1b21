"""Prints a hub model's config and file sizes as JSON. The request comes on standard input.

It runs as a process of its own, in the engine's environment: huggingface_hub reads its variables
on import, is slow to import, stays resident, and cannot be interrupted in a dead connection.
"""

import json
import sys
import tempfile
from pathlib import Path
from typing import Any

from autolaunch.models import weights

_MODELOPT = "hf_quant_config.json"  # such a checkpoint may name its format only there
# The first of huggingface_hub's classes that matches applies: a gated model is also "not found".
_BY_ERROR = {
    "GatedRepoError": "the model is gated; accept its terms on its page, and set HF_TOKEN",
    "DisabledRepoError": "the model has been disabled; use another copy of it",
    "RevisionNotFoundError": "the model has no such revision; check --revision",
    "RepositoryNotFoundError": "no such model is public; check its name, or set HF_TOKEN",
}
_BY_STATUS = {
    401: "the hub wants a valid token; set HF_TOKEN, or run `hf auth login`",
    403: "access is denied; check that HF_TOKEN may read this model, or give a local folder",
    404: "the model or its config.json is not there; check its name",
    407: "the proxy wants a login; check HTTPS_PROXY",
    429: "too many requests; wait a few minutes, or set HF_TOKEN for a higher limit",
}
_OTHER_STATUS = "the hub or its mirror has a fault; try again later, or give a local folder"
_UNREACHABLE = "check the network, HTTPS_PROXY and HF_ENDPOINT, or give a local folder"


def fetch(name: str, revision: str | None, token: str | None) -> dict[str, Any]:
    import huggingface_hub

    api = huggingface_hub.HfApi(token=token)
    info = api.model_info(name, revision=revision, files_metadata=True)
    sizes = {file.rfilename: file.size for file in info.siblings or ()}

    def document(file: str) -> Any:
        # The user's cache may be read-only or belong to someone else, so it is not used.
        with tempfile.TemporaryDirectory() as folder:
            path = api.hf_hub_download(name, file, revision=revision, cache_dir=folder)
            return json.loads(Path(path).read_bytes())

    files = weights.loaded_files(sizes, {})
    if len({file.partition("-of-")[2] for file in files}) > 1:
        # There are several sets of shards. The index, which can be 10 MB, says which one is loaded.
        files = weights.loaded_files(sizes, {i: document(i) for i in weights.INDEXES if i in sizes})
    for file in files:
        if file in sizes and sizes[file] is None:  # mirrors often list no sizes
            url = huggingface_hub.hf_hub_url(name, file, revision=revision)
            sizes[file] = huggingface_hub.get_hf_file_metadata(url, token=token).size
    known = files and all(sizes.get(file) for file in files)
    counted = info.safetensors if files and files[0].endswith(".safetensors") else None
    return {
        "config": document("config.json"),
        "weights_bytes": sum(sizes[file] or 0 for file in files) if known else None,
        "elements": counted.parameters if counted else {},
        "revision": info.sha,
        "quantization": document(_MODELOPT) if _MODELOPT in sizes else None,
    }


def explained(error: BaseException) -> str:
    """Gives the status and what to do. The error's own text may hold a token, and is left out."""
    chain = [error]
    while (cause := chain[-1].__cause__) and cause not in chain:
        chain.append(cause)
    names = {kind.__name__ for one in chain for kind in type(one).__mro__}
    responses = (getattr(one, "response", None) for one in chain)
    status = next(filter(None, (getattr(one, "status_code", None) for one in responses)), None)
    if status is None:
        if any(word in name for name in names for word in ("Connect", "Timeout", "Proxy")):
            return f"{type(error).__name__}: {_UNREACHABLE}"
        return type(error).__name__
    by_name = (advice for name, advice in _BY_ERROR.items() if name in names)
    return f"HTTP {status}: {next(by_name, _BY_STATUS.get(status, _OTHER_STATUS))}"


def main() -> None:
    try:
        answer = fetch(**json.load(sys.stdin))
    except Exception as error:
        answer = {"error": explained(error)}
    json.dump(answer, sys.stdout)
