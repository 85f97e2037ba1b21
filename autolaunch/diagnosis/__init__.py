"""Names the cause of a failure from an engine's output. The caller does all the reading."""

from collections.abc import Iterable
from dataclasses import dataclass

from autolaunch.diagnosis import advice, remarks, saved_log
from autolaunch.diagnosis.saved_log import CHUNK_BYTES, Listed

__all__ = ["CHUNK_BYTES", "Diagnosis", "diagnose"]


@dataclass(frozen=True)
class Diagnosis:
    cause: str
    family: str | None
    engine: str | None
    summary: str
    evidence: list[str]
    advice: str
    failures: list[Listed]
    failures_omitted: int


def diagnose(chunks: Iterable[bytes], engine: str | None = None) -> Diagnosis:
    """Diagnose the last failure in a saved log, and list all of them."""
    reading = saved_log.read(chunks, engine)
    failure, engine = reading.failure, reading.engine
    what_to_do = advice.advice(failure, engine)
    if failure:
        summary = advice.summary(failure, engine)
    elif reading.failures:
        summary = "the last attempt got as far as serving, after earlier failures"
        what_to_do = "The server came up in the end. The earlier failures are listed by line."
    else:
        summary = "no failure"
    if failure is None:
        what_to_do = " ".join([what_to_do, *remarks.remarks(engine, reading.measured)])
    return Diagnosis(
        failure.cause if failure else "none",
        failure.family if failure else None,
        engine,
        summary,
        advice.evidence(failure) if failure else [],
        what_to_do,
        reading.failures,
        reading.omitted,
    )
