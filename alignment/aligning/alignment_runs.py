"""The run of an alignment or a study: it has a cap, and keeps its candidates' answers."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass

from alignment.judges.usage import Meter
from alignment.judging.judges import JudgeState
from alignment.judging.lineage import ALIGNMENT
from alignment.judging.paying_once import AnswerLog
from alignment.progress import Progress
from alignment.store import runs
from alignment.store.connection import Store
from alignment.store.runs import Record

CONTEST = "contest"
CURVE = "curve"

_TITLES = {ALIGNMENT: "Align {}", CONTEST: "Try several for {}", CURVE: "Learning curve of {}"}


@dataclass(frozen=True)
class PaidRun:
    """What the steps of an alignment or a study share."""

    store: Store
    judge: JudgeState
    record: Record
    log: AnswerLog
    meter: Meter
    progress: Progress


@contextmanager
def paid_run(
    store: Store, kind: str, judge: JudgeState, tags: Mapping[str, str], meter: Meter, progress: Progress
) -> Iterator[PaidRun]:
    """Run an alignment or a study, which reuses the answers of all that began from the same version."""
    original = judge.require_live().definition.digest
    earlier = paid_from(store, judge.name, original)
    title = _TITLES[kind].format(judge.name) + (f" ({tags['optimizer']})" if "optimizer" in tags else "")
    tags = {**tags, "original": original}
    with runs.running(store, kind, judge.name, title, tags, meter) as record:
        log = AnswerLog(store, record, progress, earlier)
        try:
            yield PaidRun(store, judge, record, log, meter, progress)
        finally:
            runs.update(store, record, {"kept": str(log.kept)})


def paid_from(store: Store, name: str, original: str) -> list[Record]:
    """Return the runs that started from the version of this digest, and so may hold answers worth reusing."""
    found = (record for kind in _TITLES for record in runs.find(store, kind, name))
    return [record for record in found if record.tags["original"] == original]
