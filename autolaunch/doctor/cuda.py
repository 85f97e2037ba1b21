"""Checks the engine's CUDA build and the model's number formats against the driver and GPUs."""

import glob
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from autolaunch.core import blocking
from autolaunch.engines.workload import Workload
from autolaunch.host import torch_files
from autolaunch.host.health import Finding, Level
from autolaunch.host.torch_files import Pair, Torch
from autolaunch.planning.inputs import Inputs

_FIRST_DRIVER = {11: 450, 12: 525, 13: 580}
_COMPAT_FOLDERS = "/usr/local/cuda*/compat"
_TIMEOUT_S = 4
_WHERE_IS_TORCH = """
import sys
sys.path[:] = filter(None, sys.path)
import importlib.util, json
print(json.dumps(importlib.util.find_spec("torch").submodule_search_locations[0]))
"""


def torch_of(workload: Workload) -> Torch | None:
    """Asks the engine's interpreter where torch is, without importing it."""
    argv = workload.python and [workload.python, "-c", _WHERE_IS_TORCH]
    answer = argv and blocking.program(argv, workload.command.env, _TIMEOUT_S)
    return torch_files.read(Path(answer) if isinstance(answer, str) else None)


def build(inputs: Inputs, known: Torch | None = None) -> Iterator[Finding]:
    workload, torch = inputs.workload, known
    card = next((gpu for gpu in inputs.placement.cards if not gpu.error), None)
    if card is None:
        return
    if not known and workload.python:
        torch = torch_files.read(torch_files.usual_folder(workload.python))
        if torch and torch.cuda and card.cuda and torch.cuda[0] > card.cuda[0]:
            # This would refuse the command, so confirm that the engine loads this copy of torch.
            torch = torch_of(workload)
    if "GeForce" in card.name and (library := _newer_libcuda(workload.command.env, card.driver)):
        # This causes "forward compatibility was attempted on non supported HW". It is only a
        # warning, because some engines and images remove the folder from the path themselves.
        message = f"{library} is newer than driver {card.driver}, so {card.name} cannot use it"
        fix = f"Remove {library.parent} from LD_LIBRARY_PATH, or install a newer driver."
        yield Finding("warning", message, fix, "driver_mismatch")
    if torch is None:
        return
    platform, needed = ("ROCm", torch.hip) if card.vendor == "amd" else ("CUDA", torch.cuda)
    if needed is None:
        message = f"torch {torch.version} is not a {platform} build, so it cannot use {card.name}"
        yield Finding("warning", message, f"Install the engine's {platform} build.", "no_device")
    elif card.cuda:
        yield _against_driver(workload, needed, card.driver, card.cuda)
        yield from _against_cards(inputs, needed)
    else:
        yield Finding("ok", f"torch {torch.version} is built for {platform} {dotted(needed)}")


def capability(inputs: Inputs) -> Iterator[Finding]:
    """Most of these are only warnings, since the kernels' requirements change with releases."""
    workload = inputs.workload
    known = [(gpu.capability, gpu.name) for gpu in inputs.placement.cards if gpu.capability]
    if not known:
        return
    have, name = min(known)
    card = f"{name} has compute capability {dotted(have)}"
    found: list[tuple[Level, str, str]] = []
    dtype = workload.flags.dtype or "auto"
    if have < (8, 0) and dtype == "bfloat16":
        has_feature = "refuses_bfloat16" in workload.profile.data.get("features", {})
        refuses = has_feature and workload.has("refuses_bfloat16")
        level: Level = "fault" if refuses and runs_here(workload) else "warning"
        fix = f"Use {workload.label('dtype')} float16."
        found.append((level, "bfloat16 needs 8.0", fix))
    elif have < (8, 0) and dtype == "auto" and workload.model.dtype == "bfloat16":
        fix = "If answers are empty or garbled, the model overflows float16: use a newer card."
        found.append(("warning", "this bfloat16 model can run only as float16", fix))
    weights = _weight_format(workload)
    if weights and have < (native := (8, 9) if weights == "FP8" else (10, 0)):
        outcome = "they need the slower weight-only kernels (Marlin), which not every version has"
        fix = "If the engine refuses them, use an AWQ, GPTQ or 16-bit checkpoint."
        if have < (7, 5):
            outcome, fix = (
                "even the slower fallback kernels need 7.5",
                "Use a GPTQ, GGUF or 16-bit checkpoint.",
            )
        fact = f"{weights} weights need {dotted(native)} to run natively: {outcome}"
        found.append(("warning", fact, fix))
    if have < (8, 0) and str(workload.flags.kv_dtype).startswith("fp8"):
        fix = f"If the engine refuses it, leave out {workload.label('kv_dtype')}."
        found.append(("warning", "most kernels for an FP8 KV cache need 8.0", fix))
    for level, fact, fix in found:
        yield Finding(level, f"{card}, and {fact}", fix, "unsupported")
    if not found:
        yield Finding("ok", card)


def dotted(pair: Pair) -> str:
    return f"{pair[0]}.{pair[1]}"


def _against_driver(workload: Workload, needed: Pair, driver: str, has: Pair) -> Finding:
    facts = f"torch is built for CUDA {dotted(needed)}, and driver {driver} has CUDA {dotted(has)}"
    if needed <= has:
        return Finding("ok", facts)
    if needed[0] == has[0]:
        note = "minor-version compatibility covers that, except for kernels shipped as PTX"
        return Finding("ok", f"{facts}: {note}")
    newer = f"driver {_FIRST_DRIVER[needed[0]]} or newer" if needed[0] in _FIRST_DRIVER else None
    fix = f"Install {newer or 'a newer driver'}, or the engine's build for CUDA {has[0]}."
    if _may_be_forward_compatible(workload.command.env, driver) or not runs_here(workload):
        note = "it runs only with forward compatibility, on a data-center card"
        return Finding("warning", f"{facts}: {note}", fix, "driver_mismatch")
    return Finding("fault", facts, fix, "driver_mismatch")


def _against_cards(inputs: Inputs, needed: Pair) -> Iterator[Finding]:
    models = {gpu.name: gpu.capability for gpu in inputs.placement.cards if gpu.capability}
    for name, have in models.items():
        if have >= (10, 0) and needed < (12, 8):
            wanted = "CUDA 12.8 or newer"
        elif have < (7, 5) and needed >= (13, 0):
            wanted = "CUDA 12"
        else:
            continue
        message = f"a build for CUDA {dotted(needed)} has no kernels compiled for {name}"
        yield Finding("warning", message, f"Install a build for {wanted}.", "driver_mismatch")


def _may_be_forward_compatible(env: Mapping[str, str], driver: str) -> bool:
    conda = env.get("CONDA_PREFIX")
    return bool(
        _newer_libcuda(env, driver)
        or glob.glob(_COMPAT_FOLDERS)
        or (conda and os.path.isdir(Path(conda, "cuda-compat")))
        or "libcuda" in env.get("LD_PRELOAD", "")
        or "compat" in env.get("LD_LIBRARY_PATH", "")
        or any("CUDA_COMPAT" in name for name in env)
    )


def _newer_libcuda(env: Mapping[str, str], driver: str) -> Path | None:
    """Returns the first libcuda on LD_LIBRARY_PATH, if it belongs to a newer driver."""
    folders = filter(None, env.get("LD_LIBRARY_PATH", "").split(":"))
    library = next(filter(os.path.exists, (Path(one, "libcuda.so.1") for one in folders)), None)
    own = library and torch_files.pair(library.resolve().name.removeprefix("libcuda.so."))
    return library if own and own[0] > (torch_files.pair(driver) or own)[0] else None


def runs_here(workload: Workload) -> bool:
    """Returns whether the engine runs on the GPUs and in the environment that we can see."""
    return workload.command.transparent and not workload.ranks.remote


def _weight_format(workload: Workload) -> str | None:
    config = workload.model.config.get("quantization_config")
    config = config if isinstance(config, dict) else {}
    names = [workload.flags.quantization]
    names += [config.get(key) for key in ("quant_method", "quant_algo", "format")]
    words = str(names).lower()
    return "FP4" if "fp4" in words else "FP8" if re.search("fp8|float-quantized", words) else None
