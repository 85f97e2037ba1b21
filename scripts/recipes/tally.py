"""The counts for one source of recipes, and the lines that report them."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field


@dataclass
class Tally:
    recipes: int = 0
    understood: int = 0
    beyond_their_node: int = 0
    tried: Counter[str] = field(default_factory=Counter)
    """The recipes whose model was found, by where its config and its size came from."""
    unknown_cards: Counter[str] = field(default_factory=Counter)
    not_understood: Counter[str] = field(default_factory=Counter)
    harmed: list[str] = field(default_factory=list)
    changed: list[str] = field(default_factory=list)

    def lines(self, title: str, commonest: int) -> Iterator[str]:
        tried, skipped = self.tried.total(), self.unknown_cards.total()
        yield (
            f"{title}: {self.recipes} recipes, {tried} tried, {self.understood} understood, "
            f"{len(self.harmed)} harmed, {len(self.changed)} otherwise changed"
        )
        yield from (f"  {count} tried with {basis}" for basis, count in self.tried.most_common())
        if without_model := self.recipes - tried - skipped:
            yield f"  {without_model} planned without a config or a size"
        if self.beyond_their_node:
            yield f"  {self.beyond_their_node} ask for more cards than their node has, and got them"
        if skipped:
            yield f"  {skipped} skipped for their hardware: {', '.join(sorted(self.unknown_cards))}"
        yield from (f"  harmed: {line}" for line in self.harmed)
        yield from (f"  changed: {line}" for line in self.changed)
        for what, count in self.not_understood.most_common(commonest):
            yield f"  not understood in {count}: {what}"
