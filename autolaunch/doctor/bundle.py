"""Writes an archive for a bug report, with every known secret masked."""

import contextlib
import io
import json
import os
import re
import stat
import tarfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from autolaunch.core import blocking, text
from autolaunch.core.failure import UsageError
from autolaunch.core.units import MIB
from autolaunch.doctor import views
from autolaunch.doctor.examination import TIMEOUT_S, Examination
from autolaunch.engines import command_text
from autolaunch.state import privacy

_RELEVANT = re.compile(
    r"(?:AUTOLAUNCH|CUDA|NVIDIA|NCCL|GLOO|RCCL|HIP|ROCR|ROCM|HSA|VLLM|SGL|SGLANG|TRTLLM|TLLM|LLAMA"
    r"|GGML|HF|HUGGINGFACE|TRANSFORMERS|TORCH|PYTORCH|TRITON|FLASHINFER|RAY|OMP|LD)_.*"
    r"|PATH|PYTHONPATH|VIRTUAL_ENV|CONDA_PREFIX|MAX_JOBS"
)
# This file is meant to be posted in public, so it masks more names than other output does.
_MAY_BE_SECRET = re.compile(r"(?i)KEY|TOKEN(?!S|IZER)|SECRET|PASS|CRED|AUTH|COOKIE")
_HISTORY_BYTES = 8 * MIB


def write(path: str, exam: Examination, state_folder: Path) -> list[str]:
    """Returns the names of the files in the archive, or raises UsageError."""
    secrets = exam.secrets
    variables = {
        name: text.MASK if _MAY_BE_SECRET.search(name) else value
        for name, value in sorted(exam.env.items())
        if _RELEVANT.fullmatch(name)
    }
    members = {
        "doctor.txt": "".join(f"{text.printable(line)}\n" for line in views.lines(exam)),
        "doctor.json": json.dumps(views.as_json(exam), indent=2),
        "environment.json": json.dumps(command_text.scrubbed(variables, secrets), indent=2),
    }
    if exam.inputs and (config := exam.inputs.workload.model.config):
        with contextlib.suppress(RecursionError):
            members["config.json"] = json.dumps(command_text.scrubbed(config, secrets), indent=2)
    with contextlib.suppress(OSError):
        members |= blocking.within(TIMEOUT_S, lambda: _history(state_folder, secrets))
    try:
        blocking.within(TIMEOUT_S, lambda: _save(path, members))
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror or 'it timed out'}") from None
    return list(members)


def _history(folder: Path, secrets: Sequence[str]) -> dict[str, str]:
    found = {}
    for path in filter(Path.is_file, sorted(folder.glob("history.jsonl*"))):
        with contextlib.suppress(OSError), path.open("rb") as file:
            if file.seek(max(path.stat().st_size - _HISTORY_BYTES, 0)):
                file.readline()  # the partial line may start in the middle of a secret
            lines = (line.decode(errors="replace").rstrip("\n") for line in file)
            found[path.name] = "".join(f"{_scrubbed_line(line, secrets)}\n" for line in lines)
    return found


def _scrubbed_line(line: str, secrets: Sequence[str]) -> str:
    try:
        return json.dumps(command_text.scrubbed(json.loads(line), secrets))
    except (ValueError, RecursionError):
        return text.printable(text.mask(line, secrets))


def _save(path: str, members: Mapping[str, str]) -> None:
    with open(path, "wb", opener=privacy.opener) as file:
        if stat.S_ISREG(os.fstat(file.fileno()).st_mode):  # an existing file keeps its old mode
            os.fchmod(file.fileno(), 0o600)
        with tarfile.open(fileobj=file, mode="w|gz") as archive:
            for name, content in members.items():
                data = content.encode()
                entry = tarfile.TarInfo(f"autolaunch-doctor/{name}")
                entry.size, entry.mode, entry.mtime = len(data), 0o600, int(time.time())
                archive.addfile(entry, io.BytesIO(data))
