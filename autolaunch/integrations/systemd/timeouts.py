"""How long the supervisor may rightly be silent. Its own time-outs must act before systemd's."""

from autolaunch.discovery.job import Job
from autolaunch.process.progress import BUSY_STRETCH

# The bounded waits that have no events add up to less: for SIGKILL to work, for the last output,
# for the GPU's memory to come back, and for NVML.
HOUSEKEEPING_S = 300.0


def starting_s(job: Job) -> float:
    return BUSY_STRETCH * job.options.stall_timeout + HOUSEKEEPING_S


def stopping_s(job: Job) -> float:
    return job.grace_s + HOUSEKEEPING_S
