"""The flags of a command under the names by which they are spelled there.

`Workload.given` treats a flag's old and new names as one, which is what a migration must not do.
"""

import itertools
import json
from collections import defaultdict
from typing import NamedTuple

from autolaunch.engines.workload import Workload


class Place(NamedTuple):
    words: tuple[str, ...]
    """All that follow, up to the next flag. The last may be the model."""
    is_inline: bool = False
    """It is written `--flag=value`."""
    is_in_config: bool = False


def find(workload: Workload) -> dict[str, list[Place]]:
    """The last place of a flag is the one that counts."""
    syntax, argv = workload.profile.data["syntax"], workload.command.argv
    found = defaultdict(list)

    def usual(name: str) -> str:
        return name.replace("_", "-") if syntax.get("underscores") and name[:2] == "--" else name

    if syntax.get("config_holds_flags") and not workload.arguments.ignores_config:
        for key, value in workload.config.items():
            if value not in (None, []) and value is not False:  # which the engines pass over
                found[usual(f"--{key}")].append(Place(_as_words(value), is_in_config=True))
    starts = sorted(span.start for spans in workload.arguments.spans.values() for span in spans)
    for start, end in itertools.pairwise([*starts, len(argv)]):
        name, equals, inline = argv[start].partition("=")
        name, dot, _ = name.partition(".") if syntax.get("dotted") else (name, "", "")
        words = (inline,) if equals else argv[start + 1 : end]
        found[usual(name)].append(Place(workload.given(name) or () if dot else words, bool(equals)))
    return dict(found)


def _as_words(value: object) -> tuple[str, ...]:
    if isinstance(value, dict):
        return (json.dumps(value, default=str, skipkeys=True),)
    return () if value is True else tuple(map(str, value if isinstance(value, list) else [value]))
