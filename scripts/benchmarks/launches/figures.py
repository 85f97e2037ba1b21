"""The table, the targets and the chart, from each policy's results."""

import statistics
from dataclasses import dataclass

from . import rivals
from .fleet import Rollout

OURS, RAW = "autolaunch", next(iter(rivals.POLICIES))


@dataclass(frozen=True)
class Row:
    rollout: Rollout
    oracle: int | None
    results: dict

    def served(self, policy, within=rivals.MOST_LAUNCHES):
        result = self.results[policy]
        return bool(result.context) and result.launches <= within

    @property
    def limited(self):
        """Memory limits its context."""
        return bool(self.oracle) and self.oracle < self.rollout.wanted

    @property
    def made_worse(self):
        raw, ours = self.results[RAW], self.results[OURS]
        kept = self.served(OURS, 1) and ours.graphs and ours.context >= (raw.context or 0)
        return bool(raw.context) and not kept


def share(rows, policy, within=rivals.MOST_LAUNCHES):
    return sum(row.served(policy, within) for row in rows) / max(len(rows), 1)


def context_share(rows, policy):
    """The median, where memory limits the context. A rollout that is not served counts as 0."""
    shares = [(row.results[policy].context or 0) / row.oracle for row in rows if row.limited]
    return statistics.median(shares or [float("nan")])


def table(rows):
    servable = [row for row in rows if row.oracle]
    lines = [
        f"{len(rows)} simulated rollouts, of which the oracle serves {len(servable)}, "
        f"{sum(row.limited for row in rows)} of them with a context that memory limits",
    ]
    with_auto = [row for row in servable if rivals.has_auto(row.rollout)]
    for title, chosen in ("all", servable), ("vLLM with `auto`", with_auto):
        heads = ("launch 1", "within 2", "within 3", "within 6", "context")
        lines += ["", f"{f'{title} ({len(chosen)})':<26}" + "".join(f"{h:>10}" for h in heads)]
        for policy in rows[0].results:
            cells = [
                *(share(chosen, policy, n) for n in (1, 2, 3, 6)),
                context_share(chosen, policy),
            ]
            lines.append(f"{policy:<26}" + "".join(f"{cell:>10.1%}" for cell in cells))
    return "\n".join(lines)


def targets(rows):
    """Each one's wording, the figure, and whether it holds."""
    servable = [row for row in rows if row.oracle]
    untyped = [row for row in servable if "fraction" not in row.rollout.typed]
    for text, chosen, within, least in (
        ("all within three launches", servable, 3, 1),
        ("99% within two", servable, 2, 0.99),
        ("95% on the first, where no fraction is typed", untyped, 1, 0.95),
    ):
        count, found = sum(row.served(OURS, within) for row in chosen), share(chosen, OURS, within)
        yield text, f"{count} of {len(chosen)}, {found:.2%}", found >= least
    median = context_share(rows, OURS)
    yield "a median of 95% of the oracle's context", f"{median:.1%}", median >= 0.95
    worse, working = sum(row.made_worse for row in rows), sum(row.served(RAW) for row in rows)
    yield "no working command made worse", f"{worse} of {working}", not worse
    spent = [row.results[OURS].launches for row in rows if row.rollout.hopeless]
    yield "a certain refusal costs no launch", f"{sum(spent)} for {len(spent)}", not any(spent)


def remarks(rows):
    ours = [(row, row.results[OURS]) for row in rows]
    late = sum(bool(result.late_deaths) for _, result in ours)
    lost = [result.launches for row, result in ours if not (result.context or row.rollout.hopeless)]
    yield f"ready by the default probe, then killed by the longest prompt and repaired: {late}"
    yield f"not certain to fail, and never served: {len(lost)}, in {sum(lost)} launches"
    failing = [row for row in rows if not row.served(RAW)]
    yield f"where the raw command fails: {context_share(failing, OURS):.1%} of the oracle's context"
    for kind in sorted({_kind(row) for row in rows}):
        chosen = [row for row in rows if row.oracle and _kind(row) == kind]
        untyped = [row for row in chosen if "fraction" not in row.rollout.typed]
        yield (
            f"{kind}: {sum(not row.served(OURS, 1) for row in untyped)} of {len(untyped)} with no "
            f"typed fraction miss the first launch; {context_share(chosen, OURS):.1%} of the "
            f"oracle's context on {sum(row.limited for row in chosen)}"
        )


def _kind(row):
    if row.rollout.engine == "sglang":
        return f"SGLang, raw command {'works' if row.served(RAW) else 'fails'}"
    return "vLLM with `auto`" if rivals.has_auto(row.rollout) else f"vLLM {row.rollout.version}"


def draw(rows, path):
    import matplotlib.pyplot as plt

    servable, policies = [row for row in rows if row.oracle], list(rows[0].results)
    policies.sort(key=lambda policy: (share(servable, policy, 3), share(servable, policy, 1)))
    plt.rcParams |= {"svg.hashsalt": "launches", "font.size": 10}
    figure, axes = plt.subplots(figsize=(7.6, 3), layout="constrained")
    for within, colour, label in (
        (3, "#b7d3ee", "third"),
        (2, "#64a0d8", "second"),
        (1, "#1b5a96", "served on the first launch"),
    ):
        widths = [100 * share(servable, policy, within) for policy in policies]
        bars = axes.barh(policies, widths, height=0.66, color=colour, label=label)
        if within != 2:
            style = {"padding": 4} if within == 3 else {"padding": -38, "color": "white"}
            axes.bar_label(bars, fmt="%.1f%%", **style)
    axes.set(xlim=(0, 110), xticks=[])
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0)
    axes.get_yticklabels()[policies.index(OURS)].set_fontweight("bold")
    title = f"Served within three launches, of {len(servable)} simulated rollouts that can be"
    axes.set_title(title, loc="left", fontsize=11)
    figure.legend(loc="outside lower center", ncols=3, frameon=False, reverse=True)
    figure.savefig(path, metadata={"Date": None})
