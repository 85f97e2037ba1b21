"""The starts that the first release made to write released/state, and that the tests make again.

A record is named after its command, so these commands hold nothing that varies: the model's path
is relative, and each has a port of its own, outside the range that `free_port` uses.
"""

import contextlib
import functools

import sim
from harness import Run

_KEY = ["--api-key", "k3y-0f-ours", "--served-model-name", "chat"]
_LIMITS = ["--min-context", "8k", "--pin", "max-num-seqs", "--allow", "fp8-kv", "--reserve", "1G"]
STARTS = {
    "sglang": (31701, sim.case_a, []),
    "vllm": (31702, sim.case_c, []),
    "vllm with options, a key and a variable": (
        31703,
        functools.partial(sim.Rig, gpus=["H100"], args=_KEY, hidden_gib=8),
        _LIMITS,
    ),
    "sglang that was never verified": (31704, sim.case_a, ["--max-attempts", "1"]),
}


def start(name, folder, state):
    """Runs autolaunch --once to its end."""
    port, make, options = STARTS[name]
    with make(folder) as rig:
        root, rig.port, rig.model = rig.model.parent, port, rig.model.name
        env = rig.env | ({"VLLM_ATTENTION_BACKEND": "FLASH_ATTN"} if "variable" in name else {})
        argv = ["--once", "--state-dir", state, *options, *rig.command()]
        with contextlib.closing(Run(root / "run", argv, env, cwd=root)) as run:
            run.wait()
    return run
