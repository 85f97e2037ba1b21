"""What people do without autolaunch. A policy gives the flags to change after a failed launch."""

from dataclasses import dataclass

from .fleet import FLOOR

MOST_LAUNCHES = 6
SPARE_TOKENS = 16  # for the answer, and SGLang's own reserve


@dataclass(frozen=True)
class Result:
    launches: int
    context: int | None
    """None if it never served."""
    graphs: bool = True
    late_deaths: int = 0
    """Servers that autolaunch called ready, and that the longest prompt then killed."""


def on_offer(rollout, facts):
    """The longest request that a started server takes, and that its clients want."""
    return min(facts["context"], facts["pool_tokens"], rollout.wanted)


def in_process(machine, args, rollout):
    """One launch and its longest prompt: the launch record, with `cause` None if it answered."""
    launch = machine.launch(args)
    if launch.cause is None:
        launch.answers(on_offer(rollout, launch.facts) - SPARE_TOKENS)
    return launch.facts | {"cause": launch.cause}


def follow(policy, rollout, launch):
    """`launch(args)` returns the launch record."""
    changes = policy(rollout, None, 0)
    for launches in range(1, MOST_LAUNCHES + 1):
        record = launch(rollout.args(**changes))
        if record["cause"] is None:
            # No policy here can tell a server with too small a pool from a good one.
            context = on_offer(rollout, record)
            return Result(launches, context if context >= FLOOR else None)
        in_force = {key: record.get(key) for key in ("fraction", "context", "seqs")}
        more = policy(rollout, in_force | changes | {"cause": record["cause"]}, launches)
        if more is None:
            break
        changes |= more
    return Result(launches, None)


def raw(rollout, last, failures):
    """Restart=on-failure."""
    return {}


def auto(rollout, last, failures):
    """Where the engine has no sound `auto`, the raw command."""
    return {"context": "auto"} if has_auto(rollout) else {}


def has_auto(rollout):
    return rollout.engine == "vllm" and int(rollout.version.split(".")[1]) >= 20


def steps(rollout, last, failures):
    """Halves the context if the error is about it, else takes 0.05 off the fraction."""
    if last is None:
        return {}
    if last["cause"].startswith("context_"):
        return {"context": (last["context"] or rollout.typed["context"]) // 2}
    return {"fraction": round(last["fraction"] - 0.05, 3)}


def memguard(rollout, last, failures):
    """15% off the fraction and the sequences, three times."""
    if last is None:
        return {}
    if failures > 3:
        return None
    return {
        "fraction": round(0.85 * (last["fraction"] or 0.9), 3),
        "seqs": int(0.85 * (last["seqs"] or 256)),
    }


POLICIES = {
    "raw command, restarted": raw,
    "--max-model-len auto": auto,
    "step script": steps,
    "ml-memguard policy": memguard,
}
