"""Three simulated servers for one L40S: a chat model, an embedder and a reranker."""

import sim

ENCODER = {"architecture": "Qwen3Model", "vocab": 151669}
EMBEDDER = sim.Model("sim/embedder-0.6B", 1_191_586_416, 28, 1024, 3072, 16, 8, 8192, **ENCODER)
RERANKER = sim.Model("sim/reranker-4B", 8_043_592_704, 36, 2560, 9728, 32, 8, 8192, **ENCODER)
CONTEXTS = (40960, 8192, 8192)


def three_rigs(build, loading_s=(0, 0, 0), gpus=("L40S",)):
    """`build` makes a rig from keywords, and `loading_s` is how long each model takes to load."""
    slow = [[sim.slow("weights", seconds, "none")] for seconds in loading_s]
    chat = build(gpus=gpus, faults=slow[0])
    return [
        chat,
        build(beside=chat, model=EMBEDDER, task="embed", faults=slow[1]),
        build(beside=chat, model=RERANKER, task="rerank", faults=slow[2]),
    ]
