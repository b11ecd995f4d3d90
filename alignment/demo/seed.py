"""Writing the demo into the embedded store, and no other."""

import json
from collections.abc import Iterator
from dataclasses import replace
from importlib.resources import files
from typing import Any

from alignment.aligning.aligning import align, job_key
from alignment.aligning.alignments import alignment_records
from alignment.clock import now_ms
from alignment.demo import EXPERIMENT
from alignment.demo.failure_modes import open_notes, seed_modes
from alignment.domain.case import Case, Part, Passage, ToolCall
from alignment.domain.label import MODEL_LABELLED
from alignment.domain.records import HUMAN, Assessment
from alignment.jobs import start_job
from alignment.judging.judges import create_judge, draft_judge
from alignment.store import connection, registry, traces
from alignment.store.assessments import assessment_id_for
from alignment.store.connection import Store
from alignment.store.new_traces import NewTrace, trace_id_for, write_traces

RATER = "model-labelled"
_HOURS_APART = 2

JUDGES = (
    draft_judge(
        "grounded",
        "Is everything the reply claims supported by the retrieved passages?",
        reads=(Part.REQUEST, Part.PASSAGES, Part.REPLY),
        guidance="Answer No if a fee, deadline or promise is not in the passages, even if it sounds right. "
        "Pleasantries and an honest “I could not find that” need no support.",
    ),
    draft_judge(
        "resolved",
        "Does the reply answer what the customer asked, or give them a clear next step?",
        guidance="Answer No if it deflects, answers another question or leaves half unanswered. "
        "Whether its facts are right does not matter here.",
    ),
)


def offer_demo() -> None:
    """Open the demo, unless the embedded store already holds the user's own traces."""
    uri = connection.embedded_uri()
    own = [
        Store(uri, found.experiment_id, found.name)
        for found in connection.experiments(uri)
        if found.name != EXPERIMENT
    ]
    if not any(map(traces.has_traces, own)):
        open_demo()


def open_demo() -> Store:
    """Write the demo if need be, and have the embedded model align its first judge in the background."""
    store = seed()
    name = JUDGES[0].name
    if not any(record.is_finished for record in alignment_records(store, name)):
        start_job(job_key(store, name), lambda progress: align(store, name, progress=progress))
    return store


def seed() -> Store:
    """Write what the embedded store lacks of the demo, and return its experiment."""
    store = connection.connect(connection.embedded_uri(), EXPERIMENT, create=True)
    # Judges come last, so a demo that has them all is whole.
    if missing := [judge for judge in JUDGES if judge.name not in registry.live_versions(store)]:
        write_traces(store, _traces(store))
        seed_modes(store)
        for judge in missing:
            create_judge(store, judge)
    return store


def _traces(store: Store) -> Iterator[NewTrace]:
    folder = files(__package__)
    articles = json.loads((folder / "articles.json").read_bytes())
    rows = [json.loads(line) for line in (folder / "traces.jsonl").read_bytes().splitlines()]
    now = now_ms()
    for age, row in enumerate(reversed(rows), 1):
        trace = _trace(store, row, articles)
        assessments = (*trace.assessments, *open_notes(trace.case.trace_id, row))
        yield replace(trace, assessments=assessments, time_ms=now - age * _HOURS_APART * 3_600_000)


def _trace(store: Store, row: dict[str, Any], articles: dict[str, str]) -> NewTrace:
    trace_id = trace_id_for(store, row["id"])
    passages = tuple(Passage(articles[source], source) for source in row["retrieved"])
    tool_calls = tuple(ToolCall(**call) for call in row.get("tools", ()))
    # MLflow aligns only on HUMAN feedback, so the rater's name and a mark say where these came from.
    labels = tuple(
        Assessment(
            assessment_id_for(trace_id, name),
            name,
            label["value"],
            HUMAN,
            RATER,
            label["rationale"],
            metadata={MODEL_LABELLED: "true"},
        )
        for name, label in row.get("labels", {}).items()
    )
    case = Case(trace_id, {"request": row["request"]}, row["reply"], passages, tool_calls)
    return NewTrace(
        case, labels, {key: row[key] for key in ("topic", "app_version")}, row.get("conversation")
    )
