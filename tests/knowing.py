"""Reads a command as a start does, for tests of the parts below the command line."""

from autolaunch.core.options import Options
from autolaunch.discovery.workload import read_inputs
from autolaunch.host import cards
from autolaunch.supervisor.knowledge import Knowledge


def known_of(command, env, gpu=None, **options):
    """With `gpu`, the cards are those of that name, and not this machine's."""
    asked = Options(**options)
    known = Knowledge(read_inputs(command, env, asked), asked)
    known.inspect()
    known.read_machine(gpu and cards.lookup(gpu))
    return known
