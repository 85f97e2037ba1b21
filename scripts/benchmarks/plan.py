"""Times `plan` on a local model against `python -c pass`, side by side."""

import resource
import statistics
import subprocess
import sys
import tempfile
import time

import sim

RUNS = 20


def measure(argv, env):
    before, started = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    subprocess.run(argv, env=env, stdout=subprocess.DEVNULL, check=True)
    wall_s, after = time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN)
    return wall_s, sum(after[:2]) - sum(before[:2])


def main():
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


if __name__ == "__main__":
    main()
