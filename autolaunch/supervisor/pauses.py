"""Detects an engine that was paused, put to sleep or told to release its memory.

Training loops do this between steps. Such an engine answers no request, some releases crash on
one, and a restart would lose the weights that training has updated. The routes and flags are under
`pauses` in the engine's profile.
"""

from autolaunch.core.settings import Endpoint
from autolaunch.probes import client
from autolaunch.probes.client import Answer
from autolaunch.supervisor.launch import Launch

_STATE_TIMEOUT_S, _HEARTBEAT_TIMEOUT_S = 5, 20


class Pauses:
    """The methods that send a request block, so they are called in a background thread."""

    def __init__(self, launch: Launch, endpoint: Endpoint) -> None:
        self._launch, self._endpoint = launch, endpoint
        self._routes = launch.workload.profile.data.get("pauses", {})
        stall_s = max(1, launch.options.hang_timeout or launch.options.stall_timeout)
        self._state_timeout_s = min(_STATE_TIMEOUT_S, stall_s)
        self._heartbeat_timeout_s = min(_HEARTBEAT_TIMEOUT_S, stall_s)
        self._absent: set[str] = set()
        self._state_routes: set[str] = set()
        self._holds_before = launch.scanner.launch.holds
        self.paused: bool | None = None
        """This is the engine's last answer. It is None if that answer did not rule out a pause."""

    @property
    def can_release_memory(self) -> bool:
        given = self._launch.workload.arguments.words
        # The engines accept any abbreviation that fits only one flag.
        return any(
            flag.startswith(word) and len(word) > len("--")
            for flag in self._routes.get("flags", ())
            for word in given
        )

    @property
    def safe_health(self) -> str | None:
        """Returns a health route that generates no token, if generating might crash the engine."""
        has_own_port = not self._launch.workload.flags.node_rank
        return self._routes.get("health") if self.can_release_memory and has_own_port else None

    def forbids_requests(self, sleep_is_counted: bool) -> bool:
        """Returns whether a test request could harm a paused engine. A heartbeat is safe."""
        return bool(self._state_routes) or (self.can_release_memory and not sleep_is_counted)

    def ask(self) -> bool:
        """Updates `paused`. Returns whether the engine has just reported that it is paused."""
        answer = self._ask_readiness() if "ready" in self._routes else self._ask_states()
        if answer is not None:
            self.paused = answer
        return bool(answer)

    def heartbeat(self, timeout_s: float) -> Answer:
        """Sends a request that only the engine's core can answer, and that works during a pause."""
        answer = Answer(404)
        for path in self._routes.get("heartbeat", ()):
            if not (answer := self._get(path, timeout_s)).declined:
                break
        return answer

    def answered(self) -> None:
        """Notes that a request succeeded, so earlier log lines about held requests are stale."""
        self._holds_before = self._launch.scanner.launch.holds

    def may_explain_silence(self) -> bool:
        """Returns whether a pause may be why requests get no answer. If not, it is a hang."""
        if self.ask():
            return True
        self._launch.catch_up()
        holds = self._launch.scanner.launch.holds != self._holds_before
        possible = "ready" in self._routes and (self.paused is not False or holds)
        return possible and self.heartbeat(self._heartbeat_timeout_s).ok

    def _ask_states(self) -> bool | None:
        """The core answers these, so they time out while it is busy loading new weights."""
        for path, key in self._routes.get("states", {}).items():
            answer = self._get(path, self._state_timeout_s)
            if answer.timed_out:
                return None
            if isinstance(state := answer.json.get(key), bool):
                self._state_routes.add(path)
                if state:
                    return True
            elif answer.ok:
                self._absent.add(path)
        return False

    def _ask_readiness(self) -> bool | None:
        """An engine that is healthy and yet not ready is paused."""
        ready = self._get(self._routes["ready"], self._state_timeout_s)
        if ready.ok:
            return False
        if ready.status != 503:
            return None
        if not self._launch.workload.has("tells_pause_from_failure"):
            self.paused = None
            return None
        return self._get(self._routes["healthy"], self._state_timeout_s).ok or None

    def _get(self, path: str, timeout_s: float) -> Answer:
        """A missing route is tried only once, which keeps the server's log free of 404s."""
        if path in self._absent:
            return Answer(404)
        answer = client.call(self._endpoint, path, timeout_s=timeout_s)
        if answer.declined:
            self._absent.add(path)
        return answer
