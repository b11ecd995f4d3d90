"""The run of an alignment or a study: it has a cap, and keeps its candidates' answers."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass

from alignment.aligning.answer_log import AnswerLog
from alignment.judges.usage import Meter
from alignment.judging.judges import JudgeState
from alignment.judging.lineage import ALIGNMENT
from alignment.judging.spending import cap_of, metered_run, usage_of
from alignment.progress import Progress
from alignment.store import runs
from alignment.store.connection import Store
from alignment.store.runs import Record

__all__ = ["CONTEST", "CURVE", "PaidRun", "cap_of", "paid_from", "paid_run", "usage_of"]

CONTEST = "contest"
CURVE = "curve"

_TITLES = {ALIGNMENT: "Align {}", CONTEST: "Try several for {}", CURVE: "Learning curve of {}"}


@dataclass(frozen=True)
class PaidRun:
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
    """It reuses the answers of every such run that started from the same live version."""
    original = judge.require_live().definition.digest
    earlier = paid_from(store, judge.name, original)
    title = _TITLES[kind].format(judge.name) + (f" ({tags['optimizer']})" if "optimizer" in tags else "")
    tags = {**tags, "original": original}
    with metered_run(store, kind, judge.name, title, tags, meter, progress) as (record, report):
        log = AnswerLog(store, record, earlier, report)
        try:
            yield PaidRun(store, judge, record, log, meter, report)
        finally:
            runs.update(store, record, {"kept": str(log.kept)})


def paid_from(store: Store, name: str, original: str) -> list[Record]:
    """The runs that started from the version of this digest, and so may hold answers worth reusing."""
    found = (record for kind in _TITLES for record in runs.find(store, kind, name))
    return [record for record in found if record.tags["original"] == original]
