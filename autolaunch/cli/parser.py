"""The options that `run` shares with other subcommands, from flags and AUTOLAUNCH_* variables."""

import argparse
import os
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NoReturn

from autolaunch import profiles
from autolaunch.core import text, units
from autolaunch.core.failure import UsageError
from autolaunch.core.options import PROBES, REMEDIES, REPEATABLE, Options, flag


def tokens(text: str) -> int:
    match = re.fullmatch(r"(\d+)(k|Ki?)?", text.strip().replace(",", "").replace("_", ""))
    if not match:
        raise ValueError("a number of tokens, such as 8192 or 32K")
    return int(match[1]) * {None: 1, "k": 1000}.get(match[2], 1024)


def _switch(text: str) -> bool:
    words = {"1": True, "true": True, "yes": True, "on": True}
    words |= {"0": False, "false": False, "no": False, "off": False}
    if text.lower() not in words:
        raise ValueError("1 or 0")
    return words[text.lower()]


def _number(kind: Callable[[str], float], wanted: str) -> Callable[[str], float]:
    def convert(text: str) -> float:
        try:
            return kind(text)
        except ValueError:
            raise ValueError(wanted) from None

    return convert


_whole, _seconds = _number(int, "a whole number"), _number(float, "a number of seconds")
_OPTIONS: dict[str, tuple[str, Callable[[str], Any], str]] = {
    "min_context": ("N", tokens, "never serve a shorter context"),
    "min_concurrency": ("N", _whole, "the pool holds N requests at full length (1)"),
    "pin": ("FLAG", str, "never change this engine flag, as in --pin max-model-len"),
    "memory": ("SIZE", units.parse, "per GPU, the most that this server may take"),
    "reserve": ("SIZE", units.parse, "per GPU, what it must leave free"),
    "allow": ("REMEDY", str, f"permit one of {', '.join(REMEDIES)}"),
    "max_attempts": ("N", _whole, "launches per start (6)"),
    "max_restarts": ("N", _whole, "restarts of a verified server in any hour (5)"),
    "no_preflight": ("", _switch, "the first launch is the command as typed"),
    "observe": ("", _switch, "never change, refuse or stop the command; say what would be done"),
    "ignore": ("CHECK", str, "this check of `autolaunch doctor` only warns"),
    "stall_timeout": ("S", _seconds, "no progress for this long is a hang (600)"),
    "stop_timeout": ("S", _seconds, "from SIGTERM to SIGKILL (30)"),
    "wait_for_gpu": ("S", _seconds, "how long to wait for memory that others hold (0)"),
    "probe": ("MODE", str, f"how a server is verified: {', '.join(PROBES)}"),
    "status_port": ("[HOST:]PORT", str, "serve /live, /ready and /metrics"),
    "once": ("", _switch, "start, verify, stop and exit 0"),
    "engine": ("NAME", str, "the engine, where the command does not show it"),
    "engine_version": ("V", str, "its version, where it cannot be read"),
    "events": ("FILE", str, "append each decision to FILE, as JSON Lines"),
    "state_dir": ("DIR", str, "where settings and history are remembered"),
    "termination_log": ("FILE", str, "why it ended, for Kubernetes (/dev/termination-log)"),
}


class Parser(argparse.ArgumentParser):
    def __init__(self, name: str, usage: str, description: str, epilog: str | None = None) -> None:
        super().__init__(
            f"autolaunch {name}".strip(),
            usage,
            description,
            epilog,
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,
        )
        self.add_argument(
            "--profile", action="append", metavar="FILE", help="a profile of your own"
        )

    def parse(self, words: Sequence[str]) -> argparse.Namespace:
        for word in words:
            if word.endswith("=--"):  # argparse before 3.13 makes an empty list of it
                self.error(f"{word.partition('=')[0]} wants a value")
        parsed = self.parse_args(words)
        profiles.use(parsed.profile or ())
        return parsed

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{text.mask(message)} (see {self.prog} --help)")

    def add_options(self, names: Sequence[str] = tuple(_OPTIONS)) -> None:
        for name in names:
            metavar, _, meaning = _OPTIONS[name]
            if not metavar:
                self.add_argument(flag(name), action="store_const", const="1", help=meaning)
            else:
                action = "append" if name in REPEATABLE else "store"
                self.add_argument(flag(name), action=action, metavar=metavar, help=meaning)

    def parse_with_command(self, words: Sequence[str]) -> tuple[argparse.Namespace, list[str]]:
        """Everything from the command's first word on is the engine's, untouched."""
        own, at = [], 0
        while at < len(words) and words[at].startswith("-") and words[at] != "--":
            action = self._option_string_actions.get(words[at].partition("=")[0])
            if action is None:
                self.error(
                    f"{words[at].partition('=')[0]} is no option of autolaunch; "
                    "the engine's options go after its name"
                )
            # Joined, so that `--pin --max-model-len` is not taken for two options.
            takes = int(action.nargs != 0 and "=" not in words[at])
            own.append("=".join(words[at : at + 1 + takes]))
            at += 1 + takes
        parsed, command = self.parse(own), list(words[at + (list(words[at : at + 1]) == ["--"]) :])
        if any(word.endswith(("docker", "podman")) for word in command):
            from autolaunch.cli import docker_run  # slow to import

            given, subcommand = options(parsed), self.prog.split()[1:]
            docker_run.refuse_run_line(
                command, [*subcommand, *_from_variables(parsed), *own], given
            )
        return parsed, command


def _from_variables(parsed: argparse.Namespace) -> Iterator[str]:
    """As flags, the options that only a variable sets: a container inherits none."""
    for name, (metavar, convert, _) in _OPTIONS.items():
        given = _from_environment(name) if getattr(parsed, name, "") is None else None
        if given and (metavar or convert(given)):
            yield f"{flag(name)}={given}" if metavar else flag(name)
    if not parsed.profile:
        paths = os.environ.get(_variable("profile"), "").split(":")
        yield from (f"--profile={path}" for path in paths if path)


def _variable(name: str) -> str:
    return f"AUTOLAUNCH_{name.upper()}"


def _from_environment(name: str) -> str | None:
    """Kubernetes sets AUTOLAUNCH_STATUS_PORT=tcp://... for a Service named autolaunch-status."""
    given = os.environ.get(_variable(name), "")
    is_service_link = name.endswith("_port") and given.startswith(("tcp://", "udp://", "sctp://"))
    return None if is_service_link else given or None


def options(parsed: argparse.Namespace) -> Options:
    values = {name: value(parsed, name, convert) for name, (_, convert, _) in _OPTIONS.items()}
    return Options(**{name: given for name, given in values.items() if given is not None})


def value(parsed: argparse.Namespace, name: str, convert: Callable[[str], Any]) -> Any:
    """From its flag, else from its variable, else None."""
    source, given = flag(name), getattr(parsed, name, None)
    if given is None:
        source = _variable(name)
        given = _from_environment(name)
    if given is None:
        return None
    if name in REPEATABLE:
        return re.findall(r"[^\s,]+", given if isinstance(given, str) else " ".join(given))
    try:
        return convert(given)
    except ValueError as error:
        raise UsageError(f"{source} wants {error}, not {given!r}") from None
