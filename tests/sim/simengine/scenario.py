"""What a test tells the engine: the model's shape, memory costs and scripted faults."""

import json
import os
from dataclasses import asdict, dataclass

PHASES = ("start", "init", "weights", "profile", "kv_alloc", "graph", "http", "serving", "request")


@dataclass(frozen=True)
class Model:
    name: str  # the engine accepts this in place of the folder, like a Hub id
    weight_bytes: int
    layers: int
    hidden: int
    intermediate: int
    heads: int
    kv_heads: int
    context: int
    head_dim: int = 128
    vocab: int = 151936
    kv_lora_rank: int = 0  # non-zero means MLA, with head_dim as the rope part
    architecture: str = "Qwen3ForCausalLM"
    model_type: str = "qwen3"
    quantization: str = ""
    experts: int = 0  # with these, `intermediate` is the width of the active ones together
    active_experts: int = 0
    period: int = 1  # one layer in this many has full attention, and the others one of these:
    window: int = 0
    state_heads: int = 0  # of a gated delta net


@dataclass(frozen=True)
class Fault:
    """Strikes as a phase begins. Build one with hang, slow, say, crash or die."""

    phase: str
    action: str
    details: dict
    launch: int | list | None = None  # counted from 1; None means every launch
    rank: int | None = None  # None means every rank
    after_s: float = 0.0
    after_requests: int = 0  # phase "request": how many pass unharmed

    def __post_init__(self):
        if self.phase not in PHASES:
            raise ValueError(f"phase must be one of {PHASES}")

    def strikes(self, phase, launch, rank):
        launches = [self.launch] if isinstance(self.launch, int) else self.launch
        return (
            phase == self.phase
            and (launches is None or launch in launches)
            and self.rank in (None, rank)
        )


def hang(phase, style="silent", **when):
    """Never go on. `style` is "silent", "repeat" (vLLM's broadcast line) or "spin"."""
    return Fault(phase, "hang", {"style": style}, **when)


def slow(phase, seconds, progress="io", **when):
    """Take a while, silently. `progress` is "io", "memory", "cpu" or "none"."""
    return Fault(phase, "slow", {"seconds": seconds, "progress": progress}, **when)


def say(phase, text, then="exit", code=1, stream="stderr", **when):
    """Print through Python's buffer, then "exit", "hang", "kill" oneself or "continue"."""
    return Fault(phase, "say", {"text": text, "then": then, "code": code, "stream": stream}, **when)


def crash(phase, error, **when):
    """Raise `error` ("RuntimeError: ..."), with the engine's traceback and wrappers."""
    return Fault(phase, "crash", {"error": error}, **when)


def die(phase, **when):
    """Vanish by SIGKILL, as under the kernel's OOM killer."""
    return Fault(phase, "die", {}, **when)


@dataclass(frozen=True)
class Scenario:
    """Sizes are per GPU. A cost of None is derived from the model's shape."""

    version: str
    token: str
    model: Model

    # Costs that vLLM's profile sees.
    activation_gib: float | None = None  # prefill peak at 8,192 batched tokens, linear
    sampler_gib: float | None = None  # at 256 sequences, linear
    graph_gib: float | None = None  # at size 512; a fifth is fixed, the rest linear
    non_torch_gib: float = 0.1
    multimodal_gib: float = 0.0  # profile peak; gone when every modality's limit is 0
    mamba_state_mib: float = 0.0  # per sequence

    # Costs that only SGLang has.
    prefill_graph_gib: float | None = None  # at 8,192 tokens, linear
    workspace_gib: float = 0.38
    attention_backend: str = ""  # its default on this card, such as "aiter"
    recipe: str = ""  # what a bare `sglang serve MODEL` runs, as the cookbook prints it

    # Costs that no profile sees.
    hidden_weights_gib: float = 0.0  # loaded beyond the checkpoint's size
    hidden_gib: float = 0.0  # taken after the pool is sized, before it is allocated
    hidden_graph_gib: float = 0.0  # scales like graph_gib
    hidden_prefill_gib: float = 0.0  # scales like activation_gib
    hidden_context_gib: float = 0.0  # on a prompt of the model's full length, linear
    hidden_request_gib: float = 0.0  # on any request, however short
    hidden_rank: int | None = None  # only this rank pays the hidden costs
    graph_piece_mib: float = 20  # the allocation that an OOM in capture reports

    task: str = "generate"  # or "embed", "rerank" or "classify", which has no route here
    answer: str = " ok"  # the text of every completion
    request_s: float = 0.0
    preemptions_per_s: float = 0.0  # non-zero also reports a full cache
    peers_join_s: float | None = 0.0  # ranks on other nodes; None means never

    faults: tuple = ()
    rejected_flags: tuple = ()
    others_hang: bool = False  # a failed rank logs its error, and nothing exits
    ignore_sigterm: str = ""  # "workers" or "all"
    drain_s: float = 0.0  # from SIGTERM to the exit
    repeat_s: float = 0.1  # period of a hang's repeated line
    lifetime_s: int = 600  # a leaked process ends itself after this long

    def save(self, state):
        with open(f"{state}/scenario.draft", "w") as file:
            json.dump(asdict(self), file)
        os.replace(file.name, f"{state}/scenario.json")

    @classmethod
    def load(cls, state):
        with open(f"{state}/scenario.json") as file:
            fields = json.load(file)
        fields["model"] = Model(**fields["model"])
        fields["faults"] = [Fault(**fault) for fault in fields["faults"]]
        return cls(**fields)
