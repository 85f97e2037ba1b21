"""Tells each decision as a line for the operator, and as an event for the listeners."""

import signal
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, TypeVar

from autolaunch.core import events, own_errors, text
from autolaunch.core.causes import Exit
from autolaunch.core.edit import Edit
from autolaunch.core.failure import Failure
from autolaunch.core.hardware import Gpu
from autolaunch.core.settings import Changes
from autolaunch.diagnosis import advice
from autolaunch.discovery import machine
from autolaunch.engines import command_text
from autolaunch.messages import fixes, preemptions, words
from autolaunch.messages.reduced import reduced
from autolaunch.planning.alternatives import alternatives
from autolaunch.planning.decision import Plan, Refusal
from autolaunch.planning.evidence import Attempt
from autolaunch.planning.problem import Problem
from autolaunch.process.relay import Console
from autolaunch.supervisor.cautions import cautions, holders, idle_gpus
from autolaunch.supervisor.knowledge import Knowledge
from autolaunch.supervisor.launch import Launch

if TYPE_CHECKING:
    from autolaunch.supervisor.verify import Ready

T = TypeVar("T")


class Report:
    def __init__(self, known: Knowledge, console: Console, listeners: Sequence[events.Listener]):
        self.console, self._known, self._listeners = console, known, list(listeners)
        self._secrets = known.inputs.given.secrets()
        self._rewrites: Sequence[Edit] = ()
        self._number = 0
        self._holders = ""
        self._phase: str | None = None
        self._log: str | None = None
        self._served: Attempt | None = None
        self._previous: Changes = {}
        self._observed: set[tuple[str, str | None]] = set()

    def started(self) -> None:
        workload = self._known.inputs.given
        command = command_text.masked(workload.command.argv)
        self.tell(events.Start(workload.profile.name, workload.version_text, command))
        for note in (*workload.arguments.notes, *self._known.inputs.rewritten.warnings):
            self.warn(note)
        if self._known.inputs.limits.limits_memory and not self._known.read_machine():
            self.warn("--memory and --reserve cannot be applied yet: no GPU can be read from here")

    def not_understood(self) -> None:
        inputs = self._known.inputs
        clauses: Sequence[str] = self.survive("planning", lambda: inputs.memory.not_understood, ())
        if clauses and inputs.limits.preflight:
            self.warn(words.not_understood(clauses))

    def observed(self, action: str, what: str, cause: str | None, line: str | None = None) -> None:
        """An engine that --observe leaves running may fail in the same way many times."""
        if action == "stop" and (action, cause) in self._observed:
            return
        self._observed.add((action, cause))
        self.say(f"without --observe, autolaunch would have {what}")
        if line:
            self.console.say(f"its command would have been: {line}")
        self.tell(events.Observed(action, cause, text.mask(what, self._secrets), line))

    def launching(self, number: int, plan: Plan) -> None:
        workload, self._number, self._phase = self._known.workload, number, None
        self._log = None
        rewrites, before = self._known.inputs.edits, self._rewrites
        if taken_out := fixes.taken_back(before, rewrites):
            self.say(f"this did not help, and is taken back: {fixes.text(taken_out)}")
        for line in fixes.announcements([edit for edit in rewrites if edit not in before]):
            self.say(line)
        for edit in plan.edits:
            if edit.new != self._previous.get(edit.target):
                self.say(words.edit_line(workload, edit, self._previous))
        for target in self._previous.keys() - plan.changes.keys():
            self.say(f"{workload.label(target)} goes back to what your command has")
        if plan.is_last_resort:
            self.warn("no repair has passed, so the last settings that answered are used again")
        how = "with these changes"
        if (plan.changes, rewrites) == (self._previous, before):
            how = "again, unchanged" if plan.edits or rewrites or number > 1 else "as given"
        name = " ".join(filter(None, [workload.profile.title, workload.version_text]))
        self.say(f"attempt {number}: starting {name} {how}")
        self._previous, edited = plan.changes, workload.edited(plan.edits)
        self._rewrites, changes = rewrites, words.changes_data(self._known.inputs, plan)
        command = command_text.masked(edited.command.argv)
        self.tell(events.Launched(number, command, changes, words.command_line(edited)))

    def progress(self, phase: str | None) -> None:
        if phase != self._phase:
            self._phase = phase
            self.tell(events.Phase(self._number, phase))
        self.tell(events.Progress())

    def failed(self, attempt: Attempt, failure: Failure) -> None:
        summary = self.summary(failure)
        is_ours = failure.cause in ("context_exceeds_kv", "hang", "hardware", "bad_output")
        has_detail = is_ours and failure.lines and not failure.numbers.as_dict()
        subject = "the server" if attempt.verified else f"attempt {self._number}"
        self.say(f"{subject} failed: {summary}" + (f" ({failure.lines[-1]})" if has_detail else ""))
        self._log = self.survive("saving the output", lambda: self._save_output(failure), None)
        self.tell(
            events.Failed(
                self._number,
                failure.cause,
                failure.family,
                failure.phase,
                while_serving=attempt.verified,
                summary=summary,
                evidence=advice.evidence(failure, self._secrets),
                measured=attempt.measured.as_dict(),
                log=self._log,
            )
        )

    def taking_back(self, attempt: Attempt) -> None:
        self.say(f"attempt {self._number} works, but its KV cache shows that better settings fit")
        self.tell(events.TakeBack(self._number, attempt.measured.as_dict()))

    def serving(self, launch: Launch, ready: "Ready", evidence: Sequence[Attempt]) -> None:
        inputs, plan, log = self._known.inputs, launch.plan, launch.attempt.measured
        wanted = self.survive(
            "planning",
            lambda: Problem.of(inputs.limits, inputs.memory, evidence).wanted_context,
            plan.wanted_context,
        )
        reductions = words.reductions(inputs.memory, plan, ready.context, wanted, log)
        reductions += fixes.reductions(inputs.edits)
        self._served, url = launch.attempt, launch.endpoint.url
        if launch.stages_s:
            self.say(words.start_time(launch.stages_s, launch.read_ahead_bytes))
        head = "running" if launch.endpoint.interface == "nothing" else f"serving at {url}"
        head += f" after {words.count(self._number, 'attempt')}"
        head += f", unverified ({ready.unverified})" if ready.unverified else ""
        self.say(head + words.capacity(ready.context, log))
        self.say(f"reduced: {words.listed(reductions) or 'nothing'}")
        is_short = ready.context and wanted and ready.context < wanted
        if is_short and (options := self._alternatives(evidence, ready.context)):
            self.say(f"for a longer context: {words.listed(options)}")
        command_line = words.command_line(inputs.workload.edited(plan.edits))
        self.console.say(f"the command that works: {command_line}")
        headroom = self.survive("reading the GPUs", lambda: machine.headroom_bytes(inputs), None)
        found: list[str] = self.survive(
            "planning", lambda: [*cautions(launch, ready.check, headroom)], []
        )
        for warning in (*ready.warnings, *found):
            self.warn(warning)
        self.tell(
            events.Ready(
                self._number,
                url,
                launch.tree.pid,
                command_text.masked(launch.command.argv),
                command_line,
                check=ready.check,
                verified=not ready.unverified,
                model=ready.description.model,
                context=ready.context,
                asked_context=max(inputs.workload.flags.context or 0, 0) or wanted,
                pool_tokens=None if log.pool_tokens is None else int(log.pool_tokens),
                headroom_bytes=headroom,
                concessions=reductions,
                reduced=self.survive(
                    "planning", lambda: [*reduced(inputs, plan, ready.context, wanted)], []
                ),
                stages_s=launch.stages_s,
                read_ahead_bytes=launch.read_ahead_bytes,
            )
        )

    def unwatched(self, launch: Launch) -> None:
        """A service manager would end an engine that is never called ready."""
        command, url = command_text.masked(launch.command.argv), launch.endpoint.url
        self.tell(events.Ready(self._number, url, launch.tree.pid, command, launch.command.text))

    def while_serving(self, event: events.Event) -> None:
        match event:
            case events.Hanging():
                self.say(f"the server has answered nothing for {event.still_s} s, and is not ready")
            case events.Recovered():
                self.say("the server answers again")
            case events.Preemptions() if self._served:
                self.say(preemptions.advice(self._known.inputs.memory, self._served, event))
            case events.Paused() | events.Resumed() | events.Warned():
                self.say(event.message)
        self.tell(event)

    def config_edited(self) -> None:
        self._secrets += self._known.inputs.given.secrets()
        self.warn("the engine's config file has changed, so this attempt is planned afresh")

    def other_processes(self, cards: Sequence[Gpu], wait_s: float) -> None:
        held, before = words.listed([*holders(cards)]), self._holders
        if held != before or wait_s:
            waiting = f"; waiting up to {wait_s:g} s" if wait_s else ""
            self.warn(f"other processes hold GPU memory: {held}{waiting}")
        self._holders = held

    def stopping(self, grace_s: float, signum: int | None) -> None:
        hurry = " (Ctrl-C again kills it now)" if signum == signal.SIGINT else ""
        self.say(f"stopping; the engine has {grace_s:g} s to finish{hurry}")
        self.tell(events.Stopping(grace_s))

    def stopped(self, repair: Plan | None) -> None:
        line = words.planned_command_line(self._known.inputs, repair) if repair else None
        unfinished = f" in the middle of a repair; next command: {line}" if line else ""
        self.console.say(f"stopped{unfinished}")
        self.tell(events.Stopped(line))

    def gave_up(self, refusal: Refusal, evidence: Sequence[Attempt]) -> None:
        workload, failure = self._known.workload, refusal.failure
        summary = self.summary(failure, refusal.reason)
        quotes = advice.evidence(failure, self._secrets)
        # After a change of ours, the log's figures are not those of the user's command.
        size_key = "pool_bytes" if workload.flags.pool_bytes else "fraction"
        what_to_do = advice.advice(failure, workload.profile.name, not self._previous, size_key)
        is_fixable = refusal.exit_code == Exit.CANNOT and failure.family == "memory"
        is_fixable &= not workload.ranks.several_nodes
        options = self._alternatives(evidence, None) if is_fixable else []
        inputs = self._known.inputs
        found: list[str] = self.survive(
            "planning", lambda: [*fixes.left_to_the_user(inputs, failure)], []
        )
        options += [text.mask(option, self._secrets) for option in found]
        options += self.survive("planning", lambda: idle_gpus(self._known, evidence, failure), [])
        self.say(f"failed ({failure.cause}): {summary}")
        for quote in quotes:
            self.say(f"  | {quote}")
        self.say(f"what to do: {what_to_do}")
        if self._log:
            self.say(f"the end of the engine's output is saved in {self._log}")
        if options:
            self.say(f"options: {words.listed(options)}")
        if refusal.check:
            self.say(words.how_to_ignore(refusal.check))
        elif not self._number and failure.cause not in ("toolchain", "hardware"):
            self.say("the engine was not started; --no-preflight starts your command as given")
        code = int(refusal.exit_code)
        self.tell(
            events.GaveUp(
                failure.cause, failure.family, code, summary, quotes, what_to_do, options, self._log
            )
        )

    def ended(self, failure: Failure, status: int) -> None:
        """Under --observe, autolaunch ends when the engine does."""
        self.say(f"the engine has ended, so autolaunch exits with its status, {status}")
        summary, quotes = self.summary(failure), advice.evidence(failure, self._secrets)
        what_to_do = advice.advice(failure, self._known.workload.profile.name)
        self.tell(
            events.GaveUp(
                failure.cause, failure.family, status, summary, quotes, what_to_do, log=self._log
            )
        )

    def summary(self, failure: Failure, reason: str | None = None) -> str:
        summary = advice.summary(failure, self._known.workload.profile.name)
        return text.mask(f"{summary}: {reason}" if reason else summary, self._secrets)

    def warn(self, message: str) -> None:
        self.say(f"warning: {message}")
        self.tell(events.Warned(text.mask(message, self._secrets)))

    def say(self, message: str) -> None:
        secrets = [secret for secret in self._secrets if len(secret) >= 8]
        self.console.say(text.printable(text.mask(message, secrets)))

    def tell(self, event: events.Event) -> None:
        for listener in list(self._listeners):
            try:
                listener(event)
            except Exception as error:  # a full disk, or a bug of ours: the engine runs on
                self._listeners.remove(listener)
                self.say(f"warning: {type(listener).__name__} is turned off: {error}")

    def survive(self, step: str, work: Callable[[], T], otherwise: T) -> T:
        return own_errors.survive(step, work, otherwise, self.warn)

    def _save_output(self, failure: Failure) -> str | None:
        from autolaunch.state import saved_output

        output = bytes(self.console.last_output)
        return saved_output.save(self._known.state_folder, output, failure.cause, self._secrets)

    def _alternatives(self, evidence: Sequence[Attempt], served: int | None) -> list[str]:
        inputs = self._known.inputs
        return self.survive("planning", lambda: alternatives(inputs, evidence, served), [])
