"""Times `plan` on a local model against `python -c pass`, and `size` against `plan`."""

import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import sim
from harness import records
from published import write_model

RUNS = 20
SIZE_RUNS = 3
MOST_PLANS_PER_SIZE = 5
LOADS = ((1, 2048), (40, 16384), (2000, 8192))


def measure(argv, env):
    before, started = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    done = subprocess.run(argv, env=env, stdout=subprocess.DEVNULL)
    assert done.returncode in (0, 1), argv  # 1 is a verdict
    wall_s, after = time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN)
    return wall_s, sum(after[:2]) - sum(before[:2])


def plan_against_python():
    with tempfile.TemporaryDirectory() as folder, sim.case_b(folder) as rig:
        rig.env.pop("PYTHONDONTWRITEBYTECODE", None)
        plan = [sys.executable, "-m", "autolaunch", "plan"]
        commands = {
            "python -c pass": [sys.executable, "-c", "pass"],
            "plan, stub NVML, version read": [*plan, *rig.command()],
            "plan --gpu L4, version given": [
                *plan,
                "--gpu=L4",
                "--engine-version=0.32",
                *rig.command(),
            ],
        }
        rounds = [[measure(argv, rig.env) for argv in commands.values()] for _ in range(RUNS)]
    medians = [
        [statistics.median(r[i][kind] for r in rounds) for kind in (0, 1)]
        for i in range(len(commands))
    ]
    print(f"{f'median of {RUNS}':<32}{'wall ms':>9}{'times':>7}{'CPU ms':>9}{'times':>7}")
    for name, (wall_s, cpu_s) in zip(commands, medians, strict=True):
        wall, cpu = wall_s / medians[0][0], cpu_s / medians[0][1]
        print(f"{name:<32}{1000 * wall_s:9.1f}{wall:7.1f}{1000 * cpu_s:9.1f}{cpu:7.1f}")


def size_against_plan():
    """Compares CPU time, for a dense model and for each model of the published modern start-ups."""
    worst, autolaunch = 0, [sys.executable, "-m", "autolaunch"]
    print(f"\n{f'CPU ms, median of {SIZE_RUNS}':<32}{'plan':>6}  size on every card, in plans")
    print(" " * 38 + "".join(f"{f'{users} x {tokens}':>14}" for users, tokens in LOADS))
    with tempfile.TemporaryDirectory() as folder, sim.Rig(folder, model="32B") as rig:
        rig.env.pop("PYTHONDONTWRITEBYTECODE", None)
        models = {"a dense 32B model": rig.model}
        for one in records("measurements/modern.jsonl"):
            where = Path(folder, one["model"])
            models[where.name] = write_model(where, one["config"], one["weight_bytes"])
        for name, model in models.items():
            commands = [["plan", "--gpu=8xB200"]]
            commands += [["size", f"--users={n}", f"--request-tokens={t}"] for n, t in LOADS]
            rounds = [
                [measure([*autolaunch, *words, model], rig.env)[1] for words in commands]
                for _ in range(SIZE_RUNS)
            ]
            plan_s, *sizes_s = map(statistics.median, zip(*rounds, strict=True))
            ratios = "".join(f"{size_s / plan_s:14.1f}" for size_s in sizes_s)
            print(f"{name[:31]:<32}{1000 * plan_s:6.0f}{ratios}", flush=True)
            worst = max(worst, max(sizes_s) / plan_s)
    return worst <= MOST_PLANS_PER_SIZE


if __name__ == "__main__":
    plan_against_python()
    sys.exit(0 if size_against_plan() else "size took more than five times one plan")
