"""The parser of the subcommands that also take a model in place of a command."""

import argparse
import contextlib
import itertools
from collections.abc import Sequence

from autolaunch.api import given
from autolaunch.cli import output
from autolaunch.cli.parser import Parser
from autolaunch.core.failure import UsageError
from autolaunch.host import cards


class ModelOrCommandParser(Parser):
    def parse_with_command(self, words: Sequence[str]) -> tuple[argparse.Namespace, list[str]]:
        """After a bare model, our options are still ours, and all others go to the engine."""
        at = 0
        while at < len(words) and (length := self._own_words(words[at])):
            at += length
        before, rest = list(words[:at]), list(words[at:])
        if not (rest and given.starts_with_a_model(rest)):
            parsed, command = super().parse_with_command(words)
            self._warn_of_a_misplaced_card(command)
            return parsed, command
        command = []
        while rest:
            length = self._own_words(rest[0])
            if length > len(rest):
                self.error(f"{rest[0]} wants a value")
            (before if length else command).extend(rest[: length or 1])
            del rest[: length or 1]
        return super().parse_with_command([*before, *command])

    def _warn_of_a_misplaced_card(self, command: Sequence[str]) -> None:
        """The usual hint spares `--gpu`, which also abbreviates flags of the engines."""
        for name, value in itertools.pairwise(w for word in command for w in word.split("=", 1)):
            with contextlib.suppress(UsageError):
                if name == "--gpu" and cards.matching(value):
                    output.complain(
                        "warning: --gpu comes after the engine's name, so it is passed to the "
                        f"engine. Put it first: {self.prog} --gpu {value} ..."
                    )

    def _own_words(self, word: str) -> int:
        """Returns how many words the option takes up, or 0 if it is none of ours."""
        action = self._option_string_actions.get(word.partition("=")[0])
        return 0 if action is None else 1 + (action.nargs != 0 and "=" not in word)
