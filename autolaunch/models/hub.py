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
    }


def main() -> None:
    try:
        answer = fetch(**json.load(sys.stdin))
    except Exception as error:
        answer = {"error": type(error).__name__}
    json.dump(answer, sys.stdout)
