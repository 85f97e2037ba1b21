"""autolaunch on a rollout, in this process: its own decider and diagnosis, on the simulator's log.

Only the supervisor's loop is retold here, without processes. end_to_end.py checks the retelling.
"""

import itertools
import tempfile
from dataclasses import replace
from pathlib import Path
from unittest import mock

import sim
from autolaunch.core.hardware import Gpu
from autolaunch.core.measurements import Measurements
from autolaunch.diagnosis.scanner import Scanner
from autolaunch.host import gpus
from autolaunch.planning.decision import Plan
from autolaunch.planning.evidence import Attempt
from autolaunch.supervisor import resources, turns
from autolaunch.supervisor.decider import Decider
from knowing import known_of
from sim.checkpoints import write_checkpoint

from .rivals import SPARE_TOKENS, Result, on_offer

_HEADS = {
    "vllm": ["vllm", "serve"],
    "sglang": ["python", "-m", "sglang.launch_server", "--model-path"],
}


def in_process(rollout, say=lambda line: None, **options):
    machine, card = rollout.machine(), sim.CARDS[rollout.card]
    cards = [
        Gpu(at, card.name, one.usable, one.usable - held, capability=card.capability)
        for at, (one, held) in enumerate(zip(machine.devices, machine.held, strict=True))
    ]

    with (
        tempfile.TemporaryDirectory() as folder,
        mock.patch.object(gpus, "installed", lambda platform: cards),
        mock.patch.object(resources, "prepare", lambda *_, **__: None),
        mock.patch.object(turns, "take_turn", lambda *_: 0),  # each rollout has its own machine
    ):
        write_checkpoint(Path(folder, "model"), rollout.model)
        head = [*_HEADS[rollout.engine], f"{folder}/model"]
        options |= {"engine_version": rollout.version, "state_dir": f"{folder}/state"}
        known = known_of([*head, *rollout.args()], {"PATH": ""}, **options)
        report = mock.Mock(survive=lambda step, work, otherwise: work())
        control = mock.Mock(stopping=False, now=itertools.count().__next__)
        decider, late_deaths = Decider(known, report, control), 0
        for launches in itertools.count():
            plan = decider.decide()
            if not isinstance(plan, Plan):
                say(f"exit {plan.exit_code:d}, {plan.failure.cause}: {plan.reason}")
                return Result(launches, None, late_deaths=late_deaths)
            args = known.workload.edited(plan.edits).command.argv[len(head) :]
            launch = _Launch(known, plan, machine.launch(args))
            served = launch.supervise(decider, rollout)
            attempt, facts = launch.attempt, launch.engine.facts
            cause = attempt.failure and attempt.failure.cause
            tokens = facts.get("pool_tokens")
            say(f"{plan.changes}: {cause}, KV cache {tokens}, context {attempt.context}")
            if served:
                return Result(launches + 1, on_offer(rollout, facts), facts["graphs"], late_deaths)
            late_deaths += attempt.verified and bool(cause)
            decider.add(attempt)


class _Launch:
    def __init__(self, known, plan, engine):
        self.known, self.plan, self.engine = known, plan, engine
        self.scanner = Scanner(known.workload.profile.name)
        self.attempt = Attempt(
            plan.changes, device=known.inputs.placement.device, repairs=plan.repairs
        )
        self.advertised = {}

    def supervise(self, decider, rollout):
        """Whether it became ready, stayed, and answered the longest prompt."""
        if not self._answers(1):
            return False
        self.scanner.serving()
        advertised = self.engine.facts["context"]
        self.advertised = {"advertised_context": advertised}
        context = self.known.inputs.memory.served_context(advertised, self.attempt.measured)
        self._record(context=context, answered=True)
        batch = int(self.attempt.measured.batch_tokens or 0) or self.plan.settings.batch_tokens
        loaded = context >= self.plan.min_context and not self.plan.is_last_resort
        if loaded and not self._answers(min(batch, context - SPARE_TOKENS)):
            return False
        if failure := decider.below_minimum(self.attempt):
            self._record(answered=False, failure=failure)
            return False
        if decider.can_improve_on(self._record(verified=True)):
            return False
        decider.accept(self.attempt)
        return self._answers(on_offer(rollout, self.engine.facts) - SPARE_TOKENS)

    def _answers(self, prompt_tokens):
        answered = self.engine.answers(prompt_tokens)
        for stream, text in self.engine.output:
            self.scanner.feed(stream - 1, text.encode())
        self.engine.output.clear()
        if not answered:
            self.scanner.end()
        self._record(failure=None if answered else self.scanner.failure())
        return answered

    def _record(self, **facts):
        measured = Measurements.of(self.advertised | self.scanner.launch.measured)
        self.attempt = replace(self.attempt, measured=measured, **facts)
        self.known.learn(self.scanner.launch.version, measured)
        return self.attempt
