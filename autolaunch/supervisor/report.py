"""Each decision, as a line for the operator and as an event for whoever listens."""

import datetime
import signal
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from autolaunch.core import own_errors, text
from autolaunch.core.failure import Exit, Failure
from autolaunch.core.settings import Values
from autolaunch.diagnosis import advice
from autolaunch.discovery.job import Job
from autolaunch.engines import command_text
from autolaunch.host.gpus import Gpu
from autolaunch.integrations.event_file import Event
from autolaunch.messages import words
from autolaunch.planning.alternatives import Alternative, alternatives
from autolaunch.planning.evidence import Attempt, Plan, Refusal
from autolaunch.planning.planner import wanted_context
from autolaunch.process.relay import Console
from autolaunch.supervisor.cautions import cautions, holders
from autolaunch.supervisor.launch import Launch
from autolaunch.supervisor.verify import Ready

T = TypeVar("T")
Listener = Callable[[Event], None]


class Report:
    def __init__(self, job: Job, console: Console, listeners: Sequence[Listener] = ()) -> None:
        self.console = console
        self._job = job
        self._listeners = list(listeners)
        self._secrets = job.engine.secrets()
        self._number = 0
        self._held = ""
        self._phase: str | None = None
        self._previous: Values = {}
        self._observed: set[tuple[str, str | None]] = set()

    def started(self) -> None:
        engine, request = self._job.engine, self._job.request
        self._emit(
            "start",
            engine=engine.profile.name,
            version=engine.version_text,
            command=command_text.masked(engine.command.argv),
        )
        for note in engine.arguments.notes:
            self.warn(note)
        if (request.memory_bytes or request.reserve_bytes) and not self._job.read_devices():
            self.warn("--memory and --reserve cannot be applied yet: no GPU can be read from here")

    def not_understood(self) -> None:
        engine = self._job.engine
        clauses: Sequence[str] = self._survive("planning", lambda: engine.not_understood, ())
        if clauses and self._job.request.preflight:
            self.warn(words.not_understood(clauses))

    def observed(
        self, action: str, what: str, cause: str | None = None, command_line: str | None = None
    ) -> None:
        """Under --observe. An engine that is left running may fail in the same way many times."""
        if action == "stop" and (action, cause) in self._observed:
            return
        self._observed.add((action, cause))
        self._say(f"without --observe, autolaunch would have {what}")
        if command_line:
            self.console.say(f"its command would have been: {command_line}")
        message = text.mask(what, self._secrets)
        self._emit(
            "observed", action=action, cause=cause, message=message, command_line=command_line
        )

    def launching(self, number: int, plan: Plan) -> None:
        engine, self._number, self._phase = self._job.engine, number, None
        for change in plan.changes:
            if change.new != self._previous.get(change.key):
                self._say(words.change_line(engine, change, self._previous))
        for key in self._previous.keys() - plan.values.keys():
            self._say(f"{engine.label(key)} goes back to what the command has")
        if plan.last_resort:
            self.warn(
                "no permitted repair passed, so the last settings that answered are used again"
            )
        same = "unchanged" if plan.values == self._previous else "with that"
        how = "as typed" if not (plan.changes or self._previous or number > 1) else same
        self._previous = plan.values
        name = " ".join(filter(None, [engine.profile.title, engine.version_text]))
        self._say(f"launch {number} of {name}, {how}")
        self._emit(
            "launch",
            attempt=number,
            command=command_text.masked(engine.write(plan.values)[0]),
            changes=[words.change_data(engine, change) for change in plan.changes],
            command_line=words.command_line(engine, plan.values),
        )

    def progress(self, phase: str | None) -> None:
        if phase != self._phase:
            self._phase = phase
            self._emit("phase", attempt=self._number, phase=phase)
        self._emit("progress")

    def failed(self, attempt: Attempt) -> None:
        failure = attempt.failure
        assert failure
        summary = advice.summary(failure, self._job.engine.profile.name)
        ours = failure.cause in ("context_exceeds_kv", "hang", "hardware") and not failure.numbers
        detail = f" ({failure.lines[-1]})" if ours and failure.lines else ""
        subject = "the server failed" if attempt.verified else f"attempt {self._number} failed"
        self._say(f"{subject}: {summary}{detail}")
        self._emit(
            "failure",
            attempt=self._number,
            cause=failure.cause,
            family=failure.family,
            phase=failure.phase,
            while_serving=attempt.verified,
            summary=text.mask(summary, self._secrets),
            evidence=advice.evidence(failure, self._secrets),
            measured=dict(attempt.measured),
        )

    def taking_back(self, attempt: Attempt) -> None:
        self._say(f"attempt {self._number} measured a pool that allows better settings")
        self._emit("take_back", attempt=self._number, measured=dict(attempt.measured))

    def serving(self, launch: Launch, ready: Ready, evidence: Sequence[Attempt]) -> None:
        job, plan, measured = self._job, launch.plan, launch.attempt.measured
        engine, url = job.engine, launch.endpoint.url
        wanted = self._survive(
            "planning", lambda: wanted_context(job.request, engine, evidence), plan.wanted
        )
        given_up = words.concessions(engine, plan, ready.context, wanted, measured)
        where = "running" if launch.endpoint.speaks == "nothing" else f"serving at {url}"
        head = f"{where} after {words.count(self._number, 'launch', 'es')}"
        if ready.unverified:
            head += f", unverified ({ready.unverified})"
        self._say(", ".join([head, *words.capacity(ready.context, measured)]))
        self._say(f"given up: {words.listed(given_up) or 'nothing'}")
        short = bool(ready.context and wanted and ready.context < wanted)
        options = self._alternatives(evidence, ready.context) if short else []
        if options:
            self._say(f"for more: {words.listed(options)}")
        command = words.command_line(engine, plan.values)
        self.console.say(f"the command that works: {command}")
        headroom = self._survive("reading the GPUs", job.headroom_bytes, None)
        found: list[str] = self._survive(
            "planning", lambda: [*cautions(launch, ready.check, headroom)], []
        )
        for warning in filter(None, [ready.warning, *found]):
            self.warn(warning)
        self._emit(
            "ready",
            attempt=self._number,
            url=url,
            pid=launch.tree.pid,
            check=ready.check,
            verified=not ready.unverified,
            model=ready.description.model,
            context=ready.context,
            asked_context=engine.typed.get("context")
            if engine.typed.get("context", 0) > 0
            else wanted,
            pool_tokens=int(measured["pool_tokens"]) if "pool_tokens" in measured else None,
            headroom_bytes=headroom,
            concessions=given_up,
            command=command_text.masked(launch.argv),
            command_line=command,
        )

    def unwatched(self, launch: Launch) -> None:
        """A service manager would end an engine that is never called ready."""
        unknown = ("model", "context", "asked_context", "pool_tokens", "headroom_bytes")
        self._emit(
            "ready",
            attempt=self._number,
            url=launch.endpoint.url,
            pid=launch.tree.pid,
            check="nothing",
            verified=False,
            **dict.fromkeys(unknown),
            concessions=[],
            command=command_text.masked(launch.argv),
            command_line=command_text.pasteable(launch.argv, launch.variables),
        )

    def while_serving(self, event: str, **facts: Any) -> None:
        engine = self._job.engine
        if event == "hanging":
            self._say(f"nothing has been answered for {facts['still_s']} s: no longer ready")
        elif event == "recovered":
            self._say("it answers again")
        elif "message" in facts:
            self._say(facts["message"])
        elif event == "pressure":
            running = f", with {facts['running']:.0f} running" if facts["running"] else ""
            fp8 = [f"an FP8 cache ({engine.label('kv_dtype')}), which doubles the pool"]
            sizes = [f"a lower {engine.label(key)}" for key in ("seqs", "context")]
            cures = [*(fp8 if engine.remedy("fp8-kv") else []), *sizes, "more GPUs"]
            self._say(
                f"the pool is full: {facts['preempted']:,} preemptions in {facts['seconds']} s"
                f"{running}. Throughput drops. Try, in this order: {words.listed(cures)}"
            )
        self._emit(event, **facts)

    def tick(self) -> None:
        self._emit("tick")

    def restarting(self, number: int) -> None:
        self._say(f"restart {number} of {self._job.options.max_restarts} in this hour")
        self._emit("restart", restart=number)

    def config_edited(self) -> None:
        self._secrets += self._job.engine.secrets()
        self.warn("the engine's config file has changed, so this launch is planned afresh")

    def remembering(self, context: int | None, attempts: int) -> None:
        self._say(words.remembered(context, attempts))
        self._emit("remembered", attempts=attempts, context=context)

    def neighbours(self, gpus: Sequence[Gpu], wait_s: float) -> None:
        waiting = f"; waiting up to {wait_s:g} s" if wait_s else ""
        held = words.listed([*holders(gpus)])
        if held != self._held or wait_s:
            self.warn(f"others hold GPU memory: {held}{waiting}")
        self._held = held

    def waiting(self, reason: str) -> None:
        self._emit("waiting", reason=reason)

    def stopping(self, grace_s: float, signum: int | None) -> None:
        hurry = " (Ctrl-C again kills it now)" if signum == signal.SIGINT else ""
        self._say(f"stopping; the engine has {grace_s:g} s to finish{hurry}")
        self._emit("stopping", grace_s=grace_s)

    def survivors(self, pids: Sequence[int]) -> None:
        if pids:
            self.warn(
                f"SIGKILL has not ended pid {words.listed(pids)}: stuck in the driver or on a mount"
            )

    def stopped(self, repair: Plan | None) -> None:
        line = repair and words.command_line(self._job.engine, repair.values)
        self.console.say(
            f"stopped in the middle of a repair; next command: {line}" if line else "stopped"
        )
        self._emit("stopped", next_command_line=line)

    def gave_up(self, refusal: Refusal, evidence: Sequence[Attempt]) -> None:
        job, failure = self._job, refusal.failure
        summary = advice.summary(failure, job.engine.profile.name)
        summary += f": {refusal.reason}" if refusal.reason else ""
        quotes = advice.evidence(failure, self._secrets)
        # Its figures would be those of our last settings, and not of the command as typed.
        bare = replace(failure, numbers={}) if self._previous else failure
        what_to_do = advice.advice(bare, job.engine.profile.name)
        if "pool_bytes" in job.engine.typed:
            label = job.engine.label
            what_to_do = what_to_do.replace(label("fraction"), label("pool_bytes"))
        fixable = refusal.exit_code == Exit.CANNOT and failure.family == "memory"
        fixable &= not job.engine.placement().several_nodes
        options = self._alternatives(evidence, None) if fixable else []
        self._say(f"giving up ({failure.cause}): {summary}")
        for quote in quotes:
            self._say(f"  | {quote}")
        self._say(f"what to do: {what_to_do}")
        if options:
            self._say(f"options: {words.listed(options)}")
        if refusal.check:
            self._say(words.how_to_ignore(refusal.check))
        elif not self._number and failure.cause not in ("toolchain", "hardware"):
            self._say("nothing was launched; --no-preflight launches the command as typed")
        self._emit(
            "gave_up",
            cause=failure.cause,
            family=failure.family,
            exit_code=int(refusal.exit_code),
            summary=text.mask(summary, self._secrets),
            evidence=quotes,
            advice=what_to_do,
            options=[str(option) for option in options],
        )

    def ended(self, failure: Failure, exit_status: int) -> None:
        """Under --observe, the engine's end is ours too."""
        name = self._job.engine.profile.name
        self._say(f"the engine has ended, so autolaunch exits with its status, {exit_status}")
        self._emit(
            "gave_up",
            cause=failure.cause,
            family=failure.family,
            exit_code=exit_status,
            summary=text.mask(advice.summary(failure, name), self._secrets),
            evidence=advice.evidence(failure, self._secrets),
            advice=advice.advice(failure, name),
            options=[],
        )

    def warn(self, message: str) -> None:
        self._say(f"warning: {message}")
        self._emit("warning", message=text.mask(message, self._secrets))

    def _alternatives(self, evidence: Sequence[Attempt], served: int | None) -> list[Alternative]:
        job = self._job
        return self._survive(
            "planning", lambda: alternatives(job.request, job.engine, evidence, served), []
        )

    def _survive(self, step: str, work: Callable[[], T], otherwise: T) -> T:
        return own_errors.survive(step, work, otherwise, self.warn)

    def _say(self, message: str) -> None:
        self.console.say(
            text.printable(text.mask(message, [s for s in self._secrets if len(s) >= 8]))
        )

    def _emit(self, name: str, **fields: Any) -> None:
        now = datetime.datetime.now(datetime.timezone.utc).isoformat(timespec="milliseconds")
        event = {"time": now, "event": name, **fields}
        for listener in list(self._listeners):
            try:
                listener(event)
            except Exception as error:  # a full disk, or a bug of ours: the engine runs on
                self._listeners.remove(listener)
                self._say(f"warning: {type(listener).__name__} is turned off: {error}")
