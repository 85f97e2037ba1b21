"""Verifies a new server with the strongest check that it allows, from an open port to a load."""

import math
import time
from dataclasses import dataclass, replace

from autolaunch.core.failure import Failure
from autolaunch.host import ports
from autolaunch.probes import answers
from autolaunch.probes.client import Answer
from autolaunch.probes.description import Description
from autolaunch.probes.prober import Prober
from autolaunch.supervisor import locate
from autolaunch.supervisor.launch import Launch
from autolaunch.supervisor.pauses import Pauses

LOAD_TIMEOUT_S = 180
_TRIES = 3
_LOG_DELAY_S = 0.5
_NO_API = "Check that no plugin or middleware answers in the engine's place."
_COULD_FAIL = "With --check-answer, this fails the attempt"
_UNVERIFIED = {
    "health": "only its health endpoint was checked",
    "port": "only its open port was checked",
    "log": "only its log was read",
    "nothing": "it has no port to check",
}


@dataclass(frozen=True)
class Ready:
    prober: Prober
    description: Description
    check: str
    """This is `full`, `prefill` or `request`, or one of the weaker checks in _UNVERIFIED."""
    context: int | None = None
    warnings: tuple[str, ...] = ()

    @property
    def unverified(self) -> str | None:
        return _UNVERIFIED.get(self.check)

    def warned(self, *warnings: str | None) -> "Ready":
        return replace(self, warnings=(*self.warnings, *filter(None, warnings)))


def assume_ready(launch: Launch, check: str, warning: str | None = None) -> Ready:
    """Treats the server as ready without sending it any request."""
    context = launch.known.inputs.memory.served_context(None, launch.measured())
    return Ready(Prober(launch.endpoint, {}), Description(), check, context).warned(warning)


class Verifier:
    """Its calls block, so they run in a background thread while the supervisor reads the log."""

    def __init__(self, launch: Launch) -> None:
        self._launch, self._assumed = launch, launch.endpoint
        self._use_endpoint()
        default = "request" if launch.workload.on_cpu else "prefill"
        mode = launch.options.probe or ("health" if self._pauses.safe_health else default)
        self._mode = "request" if launch.plan.is_last_resort and mode != "health" else mode
        self._errors = 0
        self._began_s = time.monotonic()
        self.probing = self.loading = False

    def __call__(self) -> Ready | Failure | None:
        """Returns None if the server is not up yet."""
        launch, phase = self._launch, self._launch.scanner.launch.phase
        if launch.endpoint.interface == "nothing":
            return assume_ready(launch, "nothing") if phase in ("http", "serving") else None
        ours, others = launch.listeners()
        if not ours:
            self._find_moved_server(in_any_process=False)
            return None
        if not others:
            return self._with_address_warning(self._send_checks())
        if not launch.may_share_port:
            return Failure("port_in_use", (ports.describe(launch.endpoint, others),))
        return self._on_shared_port(others) if launch.scanner.launch.phase == "serving" else None

    def check_stall(self) -> Ready | bool:
        """Runs before a stall counts as a hang. True means that the server listens elsewhere."""
        launch = self._launch
        ours, others = launch.listeners()
        if ours and others:
            hidden = launch.scanner.launch.phase in (None, "http")
            return self._on_shared_port(others) if hidden else False
        if ours:
            return launch.endpoint.interface != "port" and self._pauses.ask() and self._paused()
        if self._find_moved_server(in_any_process=True):
            return True
        if endpoint := locate.unannounced(launch):
            warning = (
                f"nothing listens at {self._assumed.url}, but the engine holds port "
                f"{endpoint.port}. Set {launch.workload.label('port')} to have it verified"
            )
            return assume_ready(launch, "port", warning)
        return False

    def _use_endpoint(self) -> None:
        launch = self._launch
        self._pauses = Pauses(launch, launch.endpoint)
        routes = launch.workload.profile.data["probes"]
        health = self._pauses.safe_health or routes["health"]
        self._prober = Prober(launch.endpoint, {**routes, "health": health})

    def _find_moved_server(self, in_any_process: bool) -> bool:
        """Returns whether the server was found at another address, and switches to it."""
        found = locate.server(self._launch, in_any_process)
        if found is None or found.url == self._launch.endpoint.url or self._launch.listeners()[0]:
            return False
        self._launch.endpoint = found
        self._use_endpoint()
        return True

    def _with_address_warning(self, result: Ready | Failure | None) -> Ready | Failure | None:
        url = self._launch.endpoint.url
        if not isinstance(result, Ready) or url == self._assumed.url:
            return result
        moved = f"the engine listens at {url}, and not at {self._assumed.url} as was assumed"
        return result.warned(moved)

    def _on_shared_port(self, others: set[int | None]) -> Ready:
        held = ports.describe(self._launch.endpoint, others)
        return assume_ready(
            self._launch, "port", f"{held} as well, and might answer the test requests"
        )

    def _paused(self) -> Ready:
        warning = "the engine is paused or asleep, so it was sent no test request"
        return self._ready(self._prober.describe(), "health", warning)

    def _send_checks(self) -> Ready | Failure | None:
        launch, endpoint = self._launch, self._launch.endpoint
        if endpoint.interface == "port":
            return assume_ready(launch, "port")
        if self._pauses.safe_health and launch.scanner.launch.phase == "http":
            return None  # that route answers before the engine's own warm-up is over
        health = self._prober.health()
        if health.tls_refused and self._failed_again():
            return assume_ready(launch, "port")  # it wants a client certificate
        if not (health.ok or health.declined):
            return None
        self.probing = True
        launch.control.wake()
        description = self._prober.describe()
        self._prober = replace(self._prober, model=description.model)
        if endpoint.interface == "health" or self._mode == "health":
            return self._ready(description, "health" if health.ok else "port")
        if self._pauses.ask():
            return self._paused()
        architectures = str(launch.workload.model.config.get("architectures"))
        self._prober, answer = self._prober.request(architectures, launch.options.stall_timeout)
        is_our_guess = self._prober.endpoint.interface != endpoint.interface
        if answer.declined or (not answer.ok and is_our_guess):
            kind = self._prober.endpoint.interface
            fact = f"it takes none of the test requests; the one for {kind} got {_got(answer)}"
            return self._ready(description, "health", fact)
        if not answer.ok:
            is_final = answer.status and self._failed_again()
            return _failed("a short request", answer) if is_final else None
        launch.answered()
        ready = self._read_answer(self._ready(description, "request"), answer)
        if isinstance(ready, Failure) or ready.unverified:
            return ready
        launch.record(context=ready.context, answered=True)
        return self._under_load(ready)

    def _read_answer(self, ready: Ready, answer: Answer) -> Ready | Failure:
        launch, interface = self._launch, self._prober.endpoint.interface
        if fact := answers.wrong_kind(interface, answer):
            ready, fault = (
                replace(ready, check="health"),
                Failure("bad_output", (fact,), advice=_NO_API),
            )
        elif not answers.degenerate(interface, answer):
            return ready
        else:
            from autolaunch.supervisor import answer_check

            found = answer_check.fault(self._prober, answer, launch.edited, LOAD_TIMEOUT_S)
            if found is None:
                return ready
            fault = found
        if launch.options.check_answer:
            return fault
        return ready.warned(f"{fault.lines[0]}. {fault.advice} {_COULD_FAIL}")

    def _under_load(self, ready: Ready) -> Ready | Failure:
        launch, context = self._launch, ready.context
        takes_tokens = self._prober.endpoint.interface in ("completions", "embeddings")
        if self._mode == "request" or not takes_tokens:
            return ready
        if context is None or context < launch.plan.min_context:
            return ready
        measured = launch.measured()
        tokens = int(max(measured.batch_tokens or 0, 0)) or launch.plan.settings.batch_tokens
        full = self._mode == "full"
        if full:
            tokens = max(tokens, context, int(measured.pool_tokens or 0))
        self.loading = True
        with_image = full and launch.workload.model.multimodal
        left_s = self._began_s + (launch.options.start_timeout or math.inf) - time.monotonic()
        timeout_s = max(1, min(LOAD_TIMEOUT_S, left_s))
        answer = self._prober.load(tokens, context, timeout_s, with_image)
        survived = not (answer.ok or answer.timed_out or answer.declined) and self._survived()
        self.loading = False
        if answer.ok:
            return replace(ready, check=self._mode)
        probe = f"the {self._mode} probe"
        if answer.timed_out:
            outcome = f"did not finish in {timeout_s:.0f} s"
        elif answer.declined or survived:
            outcome = f"got {answer.status or answer.text}"
        else:
            return _failed(probe, answer)
        return ready.warned(f"{probe} {outcome}, so long prompts are untested")

    def _survived(self) -> bool:
        """Returns whether only that request failed: no error is logged and the server works."""
        time.sleep(_LOG_DELAY_S)
        if self._launch.logged_cause():
            return False
        return self._pauses.ask() or self._prober.send("Hello", LOAD_TIMEOUT_S).ok

    def _ready(self, description: Description, check: str, warning: str | None = None) -> Ready:
        launch = self._launch
        launch.description = description
        context = launch.known.inputs.memory.served_context(description.context, launch.measured())
        return Ready(self._prober, description, check, context).warned(warning)

    def _failed_again(self) -> bool:
        self._errors += 1
        time.sleep(0.2 * (self._errors < _TRIES))
        return self._errors >= _TRIES


def _got(answer: Answer) -> str:
    return (
        f"{answer.status}: {answer.text[:300]}" if answer.status else f"no answer ({answer.text})"
    )


def _failed(what: str, answer: Answer) -> Failure:
    advice = "Read the engine's last lines. If it cannot serve such requests, use --probe health."
    return Failure("unknown", (f"{what} got {_got(answer)}",), advice=advice)
