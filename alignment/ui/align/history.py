"""A judge's alignments, finished or not."""

from collections.abc import Sequence

import streamlit as st

from alignment.aligning.alignments import finished_record, load_alignment
from alignment.aligning.editing import EDITED_FROM, against_parent
from alignment.judging.judges import JudgeState
from alignment.review.adopting import adopted_as
from alignment.stats.wording import answer_and_evidence, counted, moment
from alignment.store.connection import Store
from alignment.store.runs import Record, usage_of
from alignment.ui import screens
from alignment.ui.pager import pager
from alignment.ui.text import plain

_PAGE_SIZE = 8
_UNFINISHED = {
    "FAILED": (":red-badge[Failed]", ""),
    "KILLED": (":gray-badge[Stopped]", "Aligning again reuses its verdicts."),
    "RUNNING": (":blue-badge[Running]", "Another process is working on it."),
}
_INTERRUPTED = (":orange-badge[Interrupted]", "Resuming it, or aligning again, reuses its verdicts.")


def show_alignment(store: Store, record: Record, *, leads: bool = False) -> None:
    """Draw an alignment's finding, or why it has none. With `leads` it is the main thing on the screen."""
    with st.container(border=True):
        st.markdown(_describe(store, record, leads), anchors=False)
        if record.is_finished:
            shown = {"judge": record.subject, "run": record.run_id}
            screens.link("agreement", "See agreement", primary=leads, key=record.run_id, **shown)


def show_against_parent(store: Store, run_id: str) -> None:
    """Say what an edit of a candidate did by itself, since its finding is against the live version."""
    if EDITED_FROM in finished_record(store, run_id).tags and (
        parent := against_parent(store, load_alignment(store, run_id))
    ):
        gain = parent.comparison.kappa_gain
        (st.warning if gain and gain.value < 0 else st.info)(
            plain(parent.sentence), icon=":material/edit_note:"
        )


def show_earlier(store: Store, judge: JudgeState, records: Sequence[Record]) -> None:
    for at in pager(len(records), f"earlier_{judge.name}", size=_PAGE_SIZE):
        show_alignment(store, records[at])


def _describe(store: Store, record: Record, leads: bool) -> str:
    facts = [moment(record.time_ms), record.tags["optimizer"]]
    if usage := usage_of(record):
        facts.append(f"used {usage}")
    about = f":gray[{plain(' · '.join(facts))}]"
    if not record.is_finished:
        badge, text = _INTERRUPTED if record.is_interrupted else _UNFINISHED[record.status]
        return f"{badge} {about}  \n{plain(record.tags.get('error', text))}"
    alignment = load_alignment(store, record.run_id)
    answer, evidence = answer_and_evidence(alignment.headline)
    if parent := against_parent(store, alignment):
        against_live = f"Against version {alignment.original_version}: {answer} {evidence}"
        answer, counts = parent.sentence.split(". ", 1)
        answer, evidence = f"{answer}.", f"{counts} {against_live}"
    if number := adopted_as(store, record):
        about += f" :blue-badge[Adopted as version {number}]"
    if alignment.errors:
        about += f" :orange-badge[{counted(len(alignment.errors), 'error')}, left out]"
    learned = f":gray[{plain(f'{alignment.summary} {alignment.seen_sentence}')}]" * alignment.changed
    heading = f"### {plain(answer)}" if leads else f"**{plain(answer)}**"
    return "  \n".join(filter(None, (heading, plain(evidence), learned, about)))
