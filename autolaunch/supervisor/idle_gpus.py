"""Names the idle GPUs that would avoid a failure or a reduction, with the line to run there."""

from collections.abc import Sequence
from dataclasses import replace

from autolaunch.core.failure import Failure
from autolaunch.host import gpus
from autolaunch.messages import gpu_words, words
from autolaunch.planning import choosing
from autolaunch.planning.evidence import Attempt
from autolaunch.planning.outlook import Outlook
from autolaunch.supervisor.knowledge import Knowledge
from autolaunch.supervisor.survey import Survey, is_idle

_NOT_THE_GPUS = ("context_exceeds_model", "host_oom")
# A scheduler has handed out the other GPUs, though it may not hide them from the driver.
_SCHEDULERS = ("SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID")


def advice(known: Knowledge, evidence: Sequence[Attempt], failure: Failure | None) -> str | None:
    """Without a failure, this is about the server that runs or is planned on the present GPUs."""
    inputs, cards = known.inputs, known.inputs.placement.cards
    is_crowded = not all(map(is_idle, cards)) and not (inputs.limits.limits_memory and not failure)
    if choosing.obstacle(inputs) or not _may_be_the_gpus(failure, is_crowded):
        return None
    here = choosing.describe(cards, {})
    evidence = [replace(one, repairs=one.repairs._replace(choice=here)) for one in evidence]
    present = Outlook() if failure else choosing.judged(inputs, cards, here, evidence).outlook
    if present.holds and not is_crowded:
        return None
    if failure and failure.cause == "hardware" and not known.faulty_cards:
        known.faulty_cards.update(card.index for card in cards)
    env = inputs.workload.command.env
    hides_some = env.keys() & gpus.SELECTORS and not env.keys() & _SCHEDULERS
    unhidden = {name: value for name, value in env.items() if name not in gpus.SELECTORS}
    for offered in (env, unhidden) if hides_some else (env,):
        survey = Survey(known, offered, as_before=cards)
        offer = survey.offer([card for card in survey.unclaimed() if is_idle(card)], True)
        found = choosing.choose(inputs, offer, evidence)
        if not (found and found.outlook.serves) or found.choice.is_same(here):
            continue
        if found.outlook.beats(present) or (is_crowded and not present.beats(found.outlook)):
            choice = survey.written(found, "")
            placed = replace(inputs, repairs=inputs.repairs._replace(choice=choice))
            return gpu_words.advice(found, words.command_line(placed.workload))
    return None


def _may_be_the_gpus(failure: Failure | None, is_crowded: bool) -> bool:
    if failure is None or failure.cause == "hardware":
        return True
    if failure.cause == "no_device":  # as when another process has a GPU in exclusive mode
        return is_crowded
    return failure.family == "memory" and failure.cause not in _NOT_THE_GPUS
