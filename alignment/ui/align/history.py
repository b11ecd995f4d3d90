"""A judge's alignments, finished or not."""

from collections.abc import Sequence

import streamlit as st

from alignment.aligning.alignments import finished_record, load_alignment
from alignment.aligning.editing import EDITED_FROM, against_parent
from alignment.aligning.paid_runs import usage_of
from alignment.review.adopting import adopted_as
from alignment.stats.comparison import Finding
from alignment.stats.wording import answer_and_evidence, counted, moment
from alignment.store.connection import Store
from alignment.store.runs import Record
from alignment.ui import screens
from alignment.ui.align.workbench import open_workbench
from alignment.ui.text import plain

SHOWN = 8

_FINDINGS = {
    Finding.BETTER: ":green-badge[Better]",
    Finding.WORSE: ":red-badge[Worse]",
    Finding.INCONCLUSIVE: ":blue-badge[Not yet clear]",
}
_AGAINST_PARENT = {
    Finding.BETTER: ":green-badge[Better than before the edit]",
    Finding.WORSE: ":red-badge[Worse than before the edit]",
    Finding.INCONCLUSIVE: ":orange-badge[No clear gain from the edit]",
}
_UNFINISHED = {
    "FAILED": (":red-badge[Failed]", ""),
    "KILLED": (":gray-badge[Stopped]", "Aligning again reuses its verdicts."),
    "RUNNING": (":blue-badge[Running]", "Another process is working on it."),
}
_INTERRUPTED = (":orange-badge[Interrupted]", "Resuming it, or aligning again, reuses its verdicts.")


def show_alignment(store: Store, record: Record, *, is_newest: bool = False) -> None:
    with st.container(border=True, horizontal=True, vertical_alignment="center"):
        st.markdown(_describe(store, record), width="stretch")
        if record.is_finished:
            shown = {"judge": record.subject, "run": record.run_id}
            screens.link("agreement", "See agreement", primary=is_newest, key=record.run_id, **shown)
        if record.is_finished and is_newest:
            chosen = record.subject, record.run_id
            st.button("Edit by hand", icon=":material/construction:", on_click=open_workbench, args=chosen)


def show_against_parent(store: Store, run_id: str) -> None:
    """For an edit of a candidate, say what the edit itself did. Its finding is against the live version."""
    if EDITED_FROM in finished_record(store, run_id).tags and (
        parent := against_parent(store, load_alignment(store, run_id))
    ):
        gain = parent.comparison.kappa_gain
        (st.warning if gain and gain.value < 0 else st.info)(
            plain(parent.sentence), icon=":material/edit_note:"
        )


def show_earlier(store: Store, records: Sequence[Record]) -> None:
    for record in records[:SHOWN]:
        show_alignment(store, record)
    if len(records) > SHOWN:
        st.caption(f"{len(records) - SHOWN:,} earlier ones are among the experiment's runs in MLflow.")


def _describe(store: Store, record: Record) -> str:
    facts = [moment(record.time_ms), record.tags["optimizer"]]
    if usage := usage_of(record):
        facts.append(f"used {usage}")
    about = f":gray[{plain(' · '.join(facts))}]"
    if not record.is_finished:
        badge, text = _INTERRUPTED if record.is_interrupted else _UNFINISHED[record.status]
        return f"{badge} {about}  \n{plain(record.tags.get('error', text))}"
    alignment = load_alignment(store, record.run_id)
    badges = _FINDINGS[alignment.comparison.finding] if alignment.changed else ":gray-badge[Unchanged]"
    lead = ""
    if parent := against_parent(store, alignment):
        badges = _AGAINST_PARENT[parent.comparison.finding]
        lead = f"**{plain(parent.sentence)}**  \nAgainst version {alignment.original_version}: "
    if number := adopted_as(store, record):
        badges += f" :blue-badge[Adopted as version {number}]"
    if alignment.errors:
        badges += f" :red-badge[{counted(len(alignment.errors), 'error')}, left out]"
    answer, evidence = answer_and_evidence(alignment.headline)
    detail = f"  \n:gray[{plain(f'{alignment.summary} {alignment.seen_sentence}')}]" * alignment.changed
    said = lead + plain(answer) if lead else f"**{plain(answer)}**"
    return f"{badges} {about}  \n{said} {plain(evidence)}{detail}"
