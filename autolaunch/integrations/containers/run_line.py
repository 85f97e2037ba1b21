"""Parses a `docker run` or `podman run` command."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import PurePath

from autolaunch.core.failure import UsageError
from autolaunch.engines.command_text import ASSIGNMENT

TOOLS = ("docker", "podman")
_BEFORE = ("sudo", "doas", "env")
# These switches are from the --help of docker 29 and podman 4. Every other option takes a value.
_GLOBAL_SWITCHES = {
    *("-D", "--debug", "--tls", "--tlsverify", "-r", "--remote", "--syslog", "--noout"),
    "--transient-store",
}
SWITCHES = {
    *("-d", "--detach", "-i", "--interactive", "-t", "--tty", "-P", "--publish-all", "-q"),
    *("--quiet", "--help", "--init", "--no-healthcheck", "--oom-kill-disable", "--privileged"),
    *("--read-only", "--rm", "--sig-proxy", "--use-api-socket", "--disable-content-trust"),
    *("--env-host", "--http-proxy", "--no-hosts", "--no-hostname", "--passwd", "--replace"),
    *("--read-only-tmpfs", "--rmi", "--rootfs", "--tls-verify", "--unsetenv-all"),
}
_IMAGE = re.compile(r"[\w/.][\w./:@+-]*")


@dataclass(frozen=True)
class Option:
    name: str
    value: str | None
    words: Sequence[str]
    """These are the words as given. For `-itp 80:80`, the name is `-p`."""


@dataclass(frozen=True)
class RunLine:
    name: str
    tool: Sequence[str]
    """This includes any prefix and global options, as in `sudo docker --context gpu`."""
    verb: Sequence[str]
    options: Sequence[Option]
    image: str
    arguments: Sequence[str]

    def values(self, *names: str) -> list[str]:
        return [o.value for o in self.options if o.name in names and o.value is not None]


def read(argv: Sequence[str]) -> RunLine | None:
    """Returns None for any other command, or if the container starts on another host (ssh)."""
    at = next((i for i, word in enumerate(argv) if PurePath(word).name in TOOLS), None)
    if at is None or not all(map(_is_local, argv[:at], ["", *argv])):
        return None
    verb = at + 1 + sum(len(o.words) for o in _options(argv[at + 1 :], _GLOBAL_SWITCHES))
    start = verb + 1 + (list(argv[verb : verb + 1]) == ["container"])
    if list(argv[start - 1 : start]) not in (["run"], ["create"]):
        return None
    name, options = PurePath(argv[at]).name, list(_options(argv[start:], SWITCHES))
    rest = argv[start + sum(len(o.words) for o in options) :]
    rest = rest[list(rest[:1]) == ["--"] :]
    if not rest or not _IMAGE.fullmatch(rest[0]):  # the word may be a secret, so hide it
        raise UsageError(f"this {name} command names no image after its options")
    return RunLine(name, argv[:verb], argv[verb:start], options, rest[0], rest[1:])


def _is_local(word: str, previous: str) -> bool:
    if previous in ("-u", "--user", "-g", "--group"):
        return True
    return PurePath(word).name in _BEFORE or word.startswith("-") or bool(ASSIGNMENT.match(word))


def _options(words: Sequence[str], switches: set[str]) -> Iterator[Option]:
    at = 0
    while at < len(words) and words[at].startswith("-") and words[at] not in ("-", "--"):
        if words[at].startswith("--"):
            name, joined, value = words[at].partition("=")
        else:
            letters = words[at][1:]
            while len(letters) > 1 and f"-{letters[0]}" in switches and letters[1] != "=":
                letters = letters[1:]
            name, joined, value = f"-{letters[0]}", letters[1:], letters[1:].removeprefix("=")
        following = words[at + 1] if at + 1 < len(words) else "--"
        # An unknown option that another option follows must be a switch newer than our list.
        if not joined and name not in switches and not re.match(r"-\D", following):
            option = Option(name, following, words[at : at + 2])
        else:
            option = Option(name, value if joined else None, words[at : at + 1])
        yield option
        at += len(option.words)
