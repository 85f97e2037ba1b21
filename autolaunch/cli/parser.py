"""The options that `run` shares with other subcommands, from flags and AUTOLAUNCH_* variables."""

import argparse
import os
from collections.abc import Iterator, Sequence
from typing import Any, NoReturn

from autolaunch import profiles
from autolaunch.cli import output
from autolaunch.core import own_errors, text
from autolaunch.core.failure import UsageError
from autolaunch.core.options import READERS, Options, Reader, flag, read

# By the heading in --help. An option's name is followed by its placeholder, unless it is a switch.
_GROUPS = {
    "limits on what autolaunch may change": {
        "min_context N": "never serve a shorter context, such as 8192 or 32K",
        "min_concurrency N": "N requests of the full context must run at once, over all replicas "
        "(default 1)",
        "pin FLAG": "never change this flag or variable, such as max-model-len",
        "memory SIZE": "use at most this much of each GPU, such as 20GiB",
        "reserve SIZE": "leave this much of each GPU free",
        "allow REMEDY": "also permit fp8-kv, fp8-weights, more-memory (a higher memory fraction "
        "than you set), fewer-media (fewer images in a prompt) "
        "or float16 (on a GPU without bfloat16)",
        "choose_gpus": "pick the GPUs among the visible ones, and the parallel sizes that the "
        "command leaves out",
        "no_preflight": "make the first attempt as given, even if it is expected to fail",
        "observe": "run the command as given, and only say what autolaunch would have done",
        "ignore CHECK": "only warn if this check of `autolaunch doctor` fails, such as shm",
    },
    "starting and stopping": {
        "max_attempts N": "try at most N times to start the engine (default 6)",
        "max_restarts N": "restart a failed server at most N times in an hour (default 5)",
        "stall_timeout S": "call it a hang after S seconds without progress (default 600)",
        "start_timeout S": "fail an attempt that is not ready after S seconds (default: no limit)",
        "hang_timeout S": "restart a ready server that is frozen for S seconds (default: the "
        "stall timeout)",
        "stop_timeout S": "give the engine S seconds between SIGTERM and SIGKILL (default 30, or "
        "its own drain time)",
        "wait_for_gpu S": "wait up to S seconds for another process to free GPU memory",
        "probe MODE": "how a new server is tested: health (its health endpoint), request (a short "
        "prompt, the default on a CPU), prefill (a full prefill batch, the default on a GPU) or "
        "full (prompts that fill the KV cache)",
        "check_answer": "fail the attempt if the answer to the test prompt is empty or one "
        "repeated token, which is otherwise a warning",
        "no_read_ahead": "do not read the weights into the page cache while the engine starts",
        "once": "start and test the server, remember its settings, and stop it",
    },
    "the engine, where autolaunch cannot tell": {
        "engine NAME": "the engine: vllm, sglang, trtllm or llamacpp",
        "engine_version V": "the engine's version, such as 0.32.0",
    },
    "monitoring and state": {
        "status_port [HOST:]PORT": "serve /live, /ready and /metrics there",
        "events FILE": "append each decision to FILE, as a line of JSON",
        "on_event PROGRAM": "run PROGRAM on ready, failure, hanging and gave_up, with the event's "
        "JSON on its standard input",
        "state_dir DIR": "the folder for remembered settings and history (default "
        "~/.local/state/autolaunch)",
        "termination_log FILE": "write why autolaunch ended to FILE (default in Kubernetes: "
        "/dev/termination-log)",
    },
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
        meaning = "load a YAML file that describes more error messages, flags or GPUs; repeatable"
        self.add_argument("--profile", action="append", metavar="FILE", help=meaning)

    def parse(self, words: Sequence[str]) -> argparse.Namespace:
        for word in words:
            if word.endswith("=--"):  # argparse before 3.13 makes an empty list of it
                self.error(f"{word.partition('=')[0]} wants a value")
        parsed = self.parse_args(words)
        profiles.use(parsed.profile or ())
        return parsed

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{text.mask(message)} (see {self.prog} --help)")

    def add_options(self, names: Sequence[str] = ()) -> None:
        """Without names, it adds every option, under the headings."""
        for heading, members in _GROUPS.items():
            group = self if names else self.add_argument_group(heading)
            for usage, meaning in members.items():
                name, _, metavar = usage.partition(" ")
                if names and name not in names:
                    continue
                if not metavar:
                    group.add_argument(flag(name), action="store_const", const="1", help=meaning)
                elif getattr(Options, name) == ():
                    meaning += "; repeatable"
                    group.add_argument(flag(name), action="append", metavar=metavar, help=meaning)
                else:
                    group.add_argument(flag(name), metavar=metavar, help=meaning)

    def parse_with_command(self, words: Sequence[str]) -> tuple[argparse.Namespace, list[str]]:
        """Everything from the command's first word on is the engine's, untouched."""
        own, at = [], 0
        while at < len(words) and words[at].startswith("-") and words[at] != "--":
            action = self._option_string_actions.get(words[at].partition("=")[0])
            if action is None:
                self.error(
                    f"{words[at].partition('=')[0]} is not an option of autolaunch; "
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
        own_errors.survive("a hint", lambda: self._warn_if_misplaced(command), None, _warn)
        return parsed, command

    def _warn_if_misplaced(self, command: Sequence[str]) -> None:
        """It only warns, since a new release of the engine may have a flag of the same name."""
        # vLLM takes --ignore for --ignore-patterns, which is on none of the lists below.
        ours = self._option_string_actions.keys() - {"-h", "--help", "--version", "--ignore"}
        names = [word.partition("=")[0].replace("_", "-") for word in command]
        if ours.isdisjoint(names):
            return
        from autolaunch.engines import recognise  # slow to import

        if found := recognise.find(command, profiles.likely_engines(command)):
            engine, _, start = found
            lists = profiles.read(f"understood/{engine.name}")["flags"].values()
            groups = [*lists, *(one.spellings for one in engine.flags.values())]
            theirs = [spelling.replace("_", "-") for group in groups for spelling in group]
            for name in sorted(ours.intersection(names[start:])):
                if not any(spelling.startswith(name) for spelling in theirs):
                    _warn(
                        f"{name} comes after the engine's name, so it is passed to {engine.title}. "
                        f"If you meant autolaunch's option, put it first: {self.prog} {name} ..."
                    )


def _warn(message: str) -> None:
    output.complain(f"warning: {message}")


def _from_variables(parsed: argparse.Namespace) -> Iterator[str]:
    """As flags, the options that only a variable sets: a container inherits none."""
    for name, reader in READERS.items():
        given = _from_environment(name) if getattr(parsed, name, "") is None else None
        if given and (chosen := reader(given)) is not False:
            yield flag(name) if chosen is True else f"{flag(name)}={given}"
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
    return Options(**{name: value(parsed, name, reader) for name, reader in READERS.items()})


def value(parsed: argparse.Namespace, name: str, reader: Reader) -> Any:
    """It comes from the flag, else from the variable, and is None if neither is set."""
    if (given := getattr(parsed, name, None)) is not None:
        return read(flag(name), " ".join(given) if isinstance(given, list) else given, reader)
    return read(_variable(name), _from_environment(name), reader)
