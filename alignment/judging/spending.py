"""A run that calls models: it has a cap, and records what it used however it ends."""

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import takewhile

from pydantic import TypeAdapter

from alignment.errors import Cancelled, explain
from alignment.judges.usage import NO_CAP, NOTHING, Cap, CapReached, Meter, Usage
from alignment.progress import Progress
from alignment.store import runs
from alignment.store.connection import Store
from alignment.store.runs import Record

_CAP = TypeAdapter(Cap)
_USAGE = TypeAdapter(Usage)
_SAME_JOB = ("original", "optimizer", "traces")  # The tags that a run shares with one that it resumes.
_RECORD_EVERY_SECONDS = 2


@contextmanager
def metered_run(
    store: Store,
    kind: str,
    subject: str,
    title: str,
    tags: Mapping[str, str],
    meter: Meter,
    progress: Progress,
) -> Iterator[tuple[Record, Progress]]:
    """Start a run, and count the calls made inside the block.

    The `Progress` that it gives also records the usage so far, which a killed process would else lose.
    """
    same = (
        r for r in runs.find(store, kind, subject) if all(r.tags.get(t) == tags.get(t) for t in _SAME_JOB)
    )
    stopped = takewhile(lambda record: not record.is_finished, same)
    meter.resumed = sum((usage_of(record) or NOTHING for record in stopped), NOTHING)
    record = runs.start(store, kind, subject, title, {**tags, "cap": _CAP.dump_json(meter.cap).decode()})
    recorded, recorded_at = NOTHING, time.monotonic()

    def report(stage: str, done: int, total: int) -> None:
        nonlocal recorded, recorded_at
        progress(stage, done, total)
        if meter.spent != recorded and time.monotonic() - recorded_at > _RECORD_EVERY_SECONDS:
            recorded, recorded_at = meter.spent, time.monotonic()
            runs.update(store, record, {"usage": _USAGE.dump_json(recorded).decode()})

    with runs.beating(store, record):
        status, ending = "FINISHED", {}
        try:
            with meter.running():
                yield record, report
        except (Cancelled, KeyboardInterrupt):
            status = "KILLED"
            raise
        except BaseException as error:
            status = "KILLED" if isinstance(error, CapReached) else "FAILED"
            ending["error"] = (explain(error) or type(error).__name__)[:1000]
            raise
        finally:
            ending["usage"] = _USAGE.dump_json(meter.spent).decode()
            runs.update(store, record, ending, status=status)


def usage_of(record: Record) -> Usage | None:
    """What this run alone has used, as last recorded."""
    return _USAGE.validate_json(record.tags["usage"]) if "usage" in record.tags else None


def cap_of(record: Record) -> Cap:
    return _CAP.validate_json(record.tags["cap"]) if "cap" in record.tags else NO_CAP
