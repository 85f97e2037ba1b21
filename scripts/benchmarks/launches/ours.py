"""autolaunch on a rollout, in this process: its own decider and diagnosis, on the simulator's log.

Only the supervisor's loop is retold here, without processes. end_to_end.py checks the retelling.
"""

import itertools
import tempfile
from dataclasses import replace
from pathlib import Path
from unittest import mock

import sim
from autolaunch.core.options import Options
from autolaunch.diagnosis import rules
from autolaunch.diagnosis.scanner import Scanner
from autolaunch.discovery.job import Job
from autolaunch.host import gpus
from autolaunch.planning.evidence import Attempt, Plan
from autolaunch.supervisor import resources
from autolaunch.supervisor.decider import Decider
from sim.checkpoints import write_checkpoint

from .rivals import SPARE_TOKENS, Result, on_offer

_HEADS = {
    "vllm": ["vllm", "serve"],
    "sglang": ["python", "-m", "sglang.launch_server", "--model-path"],
}


def in_process(rollout, say=lambda line: None, **options):
    machine, card = rollout.machine(), sim.CARDS[rollout.card]
    cards = [
        gpus.Gpu(at, card.name, one.usable, one.usable - held, capability=card.capability)
        for at, (one, held) in enumerate(zip(machine.devices, machine.held, strict=True))
    ]

    with (
        tempfile.TemporaryDirectory() as folder,
        mock.patch.object(gpus, "installed", lambda platform: cards),
        mock.patch.object(resources, "prepare", lambda *_, **__: None),
    ):
        write_checkpoint(Path(folder, "model"), rollout.model)
        head = [*_HEADS[rollout.engine], f"{folder}/model"]
        options |= {"engine_version": rollout.version, "state_dir": f"{folder}/state"}
        job = Job([*head, *rollout.args()], {"PATH": ""}, Options(**options))
        job.inspect()
        control = mock.Mock(stopping=False, now=itertools.count().__next__)
        decider, late_deaths = Decider(job, mock.Mock(), control), 0
        for launches in itertools.count():
            plan = decider.decide()
            if not isinstance(plan, Plan):
                say(f"exit {plan.exit_code:d}, {plan.failure.cause}: {plan.reason}")
                return Result(launches, None, late_deaths=late_deaths)
            args = job.engine.write(plan.values)[0][len(head) :]
            launch = _Launch(job, plan, machine.launch(args))
            served = launch.supervise(decider, rollout)
            attempt, facts = launch.attempt, launch.engine.facts
            cause = attempt.failure and attempt.failure.cause
            pool = facts.get("pool_tokens")
            say(f"{plan.values}: {cause}, pool {pool}, context {attempt.context}")
            if served:
                return Result(launches + 1, on_offer(rollout, facts), facts["graphs"], late_deaths)
            late_deaths += attempt.verified and bool(cause)
            decider.add(attempt)


class _Launch:
    def __init__(self, job, plan, engine):
        self.job, self.plan, self.engine = job, plan, engine
        self.scanner = Scanner(rules.index(job.engine.profile.name))
        self.attempt = Attempt(plan.values, device=job.engine.device)
        self.advertised = {}

    def supervise(self, decider, rollout):
        """Whether it became ready, stayed, and answered the longest prompt."""
        if not self._answers(1):
            return False
        self.scanner.serving()
        advertised = self.engine.facts["context"]
        self.advertised = {"advertised_context": advertised}
        context = self.job.engine.served_context(advertised, self.attempt.measured)
        self._record(context=context, answered=True)
        batch = int(self.attempt.measured.get("batch_tokens", 0)) or self.plan.settings.batch_tokens
        loaded = context >= self.plan.floor and not self.plan.last_resort
        if loaded and not self._answers(min(batch, context - SPARE_TOKENS)):
            return False
        if failure := decider.below_floor(self.attempt):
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
        measured = self.advertised | self.scanner.launch.measured
        self.attempt = replace(self.attempt, measured=measured, **facts)
        self.job.learn(self.scanner.launch.version, measured)
        return self.attempt
