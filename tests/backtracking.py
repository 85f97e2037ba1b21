"""How long a regular expression can take, told from its structure. Nothing is matched.

A pattern becomes a graph of character sets. Two things make Python's matcher slow: a repeated group
that can divide one text in two ways, and a repeat that can run again over the text of an earlier
one, where a search counts as a repeat of any character. Doubts are settled against the pattern.
"""

import itertools
import math
import re
import sys
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

if sys.version_info >= (3, 11):
    from re import _compiler as sre_compile  # type: ignore[attr-defined]
    from re import _parser as sre_parse  # type: ignore[attr-defined]
else:
    import sre_compile
    import sre_parse

_LATIN = "".join(map(chr, range(256)))


@dataclass(eq=False)
class _Node:
    after: list["_Node"]
    takes: frozenset[str] | None = None
    """One of these characters; None for a mere fork or join."""


@dataclass(eq=False)
class _Repeat:
    start: _Node
    inside: set[_Node]
    most: float
    ends_match: bool = False
    takes: frozenset[str] = field(init=False)

    def __post_init__(self) -> None:
        self.takes = frozenset().union(*(node.takes or () for node in self.inside))


def steps(pattern: str, length: int) -> float:
    """The order of the steps in the slowest search of this many characters; inf if exponential."""
    graph = _Graph(pattern)
    if any(map(_is_ambiguous, graph.repeats)):
        return math.inf
    cost: dict[_Repeat, float] = {graph.search: length}
    for repeat in reversed(graph.repeats):  # from left to right
        run = min(repeat.most, length)
        before = (one for one in cost if repeat.start in _reached([one.start], _is_no_anchor))
        after = (cost[one] * (run if _runs_again(repeat, one) else 1) for one in before)
        cost[repeat] = max([run, *after])
    return max(cost.values())


class _Graph:
    """Built from right to left."""

    def __init__(self, pattern: str) -> None:
        self._alphabet = _LATIN + pattern
        self._nodes: list[_Node] = []
        self._end = _Node([])
        self.repeats: list[_Repeat] = []
        parsed = sre_parse.parse(pattern)
        first = self._sequence(parsed, self._end, parsed.state.flags)
        anything = _Node([first], frozenset(self._alphabet))
        self.search = _Repeat(anything, {anything}, math.inf)

    def _node(self, *after: _Node, takes: Iterable[str] | None = None) -> _Node:
        self._nodes.append(_Node(list(after), None if takes is None else frozenset(takes)))
        return self._nodes[-1]

    def _sequence(self, items: Any, after: _Node, flags: int) -> _Node:
        for item in reversed(items):
            after = self._item(item, after, flags)
        return after

    def _item(self, item: Any, after: _Node, flags: int) -> _Node:
        kind, value = item
        match str(kind):
            case "LITERAL" | "NOT_LITERAL" | "IN" | "ANY":
                one = sre_compile.compile(sre_parse.SubPattern(sre_parse.State(), [item]), flags)
                return self._node(after, takes=one.findall(self._alphabet))
            case "AT" if str(value).startswith("AT_BEGINNING"):
                return self._node(after, takes="\n" if flags & re.MULTILINE else "")
            case "SUBPATTERN":
                return self._sequence(value[3], after, (flags | value[1]) & ~value[2])
            case "ATOMIC_GROUP":
                return self._sequence(value, after, flags)
            case "BRANCH" | "GROUPREF_EXISTS":
                ways = value[1] if str(kind) == "BRANCH" else value[1:]
                return self._node(*(self._sequence(way or [], after, flags) for way in ways))
            case "ASSERT" | "ASSERT_NOT":
                return self._node(self._node(after), self._sequence(value[1], self._node(), flags))
            case "GROUPREF":
                return self._sequence(sre_parse.parse(".*$"), after, re.DOTALL)
            case "MAX_REPEAT" | "MIN_REPEAT" | "POSSESSIVE_REPEAT":
                return self._repeat(*value, after=after, flags=flags)  # type: ignore[misc]
        return self._node(after)

    def _repeat(self, least: int, most: int, body: Any, after: _Node, flags: int) -> _Node:
        if least == most <= 8 and body.getwidth() == (1, 1):
            return self._sequence(list(body) * most, after, flags)
        if most <= 1:
            start = self._sequence(body, after, flags)
        else:
            known, join = len(self._nodes), self._node(after)
            start = self._node(self._sequence(body, join, flags))
            join.after.append(start)
            bound = math.inf if most == sre_parse.MAXREPEAT else most
            self.repeats.append(_Repeat(start, set(self._nodes[known:]), bound, after is self._end))
        if least:
            return start
        fork = self._node(start, after)
        if after is self._end:
            self._end = fork  # from here too, the match cannot fail
        return fork


def _reached(starts: Iterable[_Node], passes: Callable[[_Node], bool]) -> set[_Node]:
    seen, todo = set[_Node](), list(starts)
    while todo:
        if (node := todo.pop()) not in seen:
            seen.add(node)
            todo += node.after if passes(node) else ()
    return seen


def _is_no_anchor(node: _Node) -> bool:
    return node.takes != frozenset()


def _runs_again(repeat: _Repeat, earlier: _Repeat) -> bool:
    """Whether one stretch of text suits both repeats, and all that stands between them."""
    shared = repeat.takes & earlier.takes
    if not shared or repeat.ends_match or repeat.start in earlier.inside - {earlier.start}:
        return False
    between = _reached([earlier.start], lambda n: n.takes is None or not shared.isdisjoint(n.takes))
    return repeat.start in between


def _is_ambiguous(repeat: _Repeat) -> bool:
    """Whether two ways through it part, take the same characters, and meet again."""

    def following(node: _Node) -> list[_Node]:
        """Twice, where there are two ways to it."""
        visits, todo = Counter[_Node](), list(node.after)
        while todo:
            if (one := todo.pop()) in repeat.inside and visits[one] < 2:
                visits[one] += 1
                todo += one.after if one.takes is None else ()
        return [one for one in visits.elements() if one.takes]

    nexts = {node: following(node) for node in repeat.inside if node.takes}
    todo = [pair for nodes in nexts.values() for pair in itertools.combinations(nodes, 2)]
    seen = set()
    while todo:
        one, other = pair = todo.pop()
        if one is other:
            return True
        if pair not in seen and (one.takes or set()) & (other.takes or set()):
            seen.add(pair)
            todo += itertools.product(nexts[one], nexts[other])
    return False
