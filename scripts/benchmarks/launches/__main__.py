"""Prints the table and the targets. docs/benchmarks.md gives the method."""

import argparse
import functools
import random
import sys
from concurrent.futures import ProcessPoolExecutor

from . import end_to_end, figures, fleet, oracle, ours, rivals
from .figures import OURS, Row


def in_process(rollout):
    launch = functools.partial(rivals.in_process, rollout.machine(), rollout=rollout)
    results = {name: rivals.follow(one, rollout, launch) for name, one in rivals.POLICIES.items()}
    return Row(rollout, oracle.longest_context(rollout), results | {OURS: ours.in_process(rollout)})


def disagreements(row):
    """Between this process and real ones: for autolaunch, and for one rival in turn."""
    rollout = row.rollout
    name, policy = list(rivals.POLICIES.items())[rollout.number % len(rivals.POLICIES)]
    real = {OURS: end_to_end.autolaunch(rollout), name: end_to_end.rival(policy, rollout)}
    return [
        f"{rollout}: {name}: {row.results[name]} in process, {result} end to end"
        for name, result in real.items()
        if result != row.results[name]
    ]


def sample(rows, count):
    """Half from those that took several launches, where there is most to get wrong."""
    rows = random.Random(0).sample(rows, len(rows))
    repaired = [row for row in rows if row.results[OURS].launches > 1][: count // 2]
    return [*repaired, *(row for row in rows if row not in repaired)][:count]


def main():
    parser = argparse.ArgumentParser(prog="scripts/bench launches", description=__doc__)
    parser.add_argument("--seed", type=int, default=fleet.SEED)
    parser.add_argument("--rollouts", type=int, default=fleet.SIZE, metavar="N")
    parser.add_argument(
        "--end-to-end",
        type=int,
        default=30,
        metavar="N",
        help="repeat this many through the real command line; as many as --rollouts for all",
    )
    parser.add_argument("--chart", metavar="FILE", help="draw the chart, as docs/launches.svg")
    parser.add_argument("--show", type=int, metavar="NUMBER", help="tell one rollout's launches")
    options = parser.parse_args()
    rollouts = fleet.rollouts(options.seed, options.rollouts)
    if not 0 <= (options.show or 0) < len(rollouts) or options.end_to_end < 0:
        parser.error("--rollouts must be 1 or more, --show below it, and --end-to-end 0 or more")
    if options.show is not None:
        rollout = rollouts[options.show]
        print(f"{rollout}\noracle: {oracle.longest_context(rollout)}")
        ours.in_process(rollout, print)
        return
    with ProcessPoolExecutor(2) as pool:
        rows = list(pool.map(in_process, rollouts, chunksize=10))
        print(f"seed {options.seed}: {figures.table(rows)}\n")
        for text, figure, holds in figures.targets(rows):
            print(f"{text:<48}{figure:>20}  {'holds' if holds else 'MISSED'}")
        late = ", ".join(
            f"{row.rollout.number} ({row.rollout.version}, {row.results[OURS].launches})"
            for row in rows
            if row.oracle and not row.served(OURS, 2)
        )
        print("", *figures.remarks(rows), f"over two launches: {late}", sep="\n", flush=True)
        if options.chart:
            figures.draw(rows, options.chart)
        checked = sample(rows, options.end_to_end)
        found = [line for lines in pool.map(disagreements, checked) for line in lines]
    print(f"repeated through real processes: {len(checked)}, with {len(found)} disagreements")
    if found:
        sys.exit("\n".join(found))


if __name__ == "__main__":
    main()
