"""Edits that the workbench offers ready-made: guidelines that the optimizer rejected, and moving the cut."""

from collections.abc import Callable

import streamlit as st

from alignment.aligning.editable_prompts import Start, rejected_for
from alignment.aligning.editing import Edit
from alignment.aligning.errors_by_score_cut import cut_errors, even_cuts
from alignment.aligning.teach_comparison import TeachComparison
from alignment.judging.judges import JudgeState
from alignment.optimizers.score_cuts import cuts_of
from alignment.stats.wording import counted, share
from alignment.store.connection import Store
from alignment.ui.align.teach_results import show_labelled
from alignment.ui.charts.cuts import cut_chart
from alignment.ui.charts.style import show
from alignment.ui.text import plain
from alignment.ui.unsaved import kept, unsaved

Run = Callable[[Edit], None]


def show_rejected(store: Store, judge: JudgeState, start: Start, found: TeachComparison, run: Run) -> None:
    if not (rejected := rejected_for(store, judge, start)):
        return
    st.markdown(f"##### {counted(len(rejected), 'guideline')} that the optimizer rejected")
    rows = {row.trace_id: row for row in found.rows}
    for place, each in enumerate(rejected):
        with st.container(border=True):
            with st.container(horizontal=True, vertical_alignment="center"):
                outcome = f"Fixed {len(each.fixed):,} and broke {len(each.broken):,} in its check."
                st.markdown(f"{plain(each.text)}  \n:gray[{outcome}]", width="stretch")
                is_open = (each.fixed or each.broken) and st.toggle("Show which", key=f"which_{place}")
                is_told = each.text in start.definition.instructions
                edit = Edit(add=[each.text])
                st.button("Try it", f"rejected_{place}", on_click=run, args=(edit,), disabled=is_told)
            if is_open:
                for kind, colour, ids in (("Fixed", "green", each.fixed), ("Broken", "red", each.broken)):
                    shown, badge = [rows[i] for i in ids if i in rows], f":{colour}-badge[{kind}]"
                    show_labelled(store, judge, shown, f"rejected_{place}_{kind}", badge)


def show_cut(judge: JudgeState, start: Start, found: TeachComparison, run: Run) -> None:
    if start.definition.is_embedded or not (even_cuts(judge.scale) and judge.scale.negatives):
        return
    st.markdown("##### Where to draw the line")
    if not (cuts := cuts_of(start.definition)):
        st.markdown("With a score from 0 to 100, you can trade false passes against false fails.")
        st.button("Try it with a score", on_click=run, args=(Edit(cuts=even_cuts(judge.scale)),))
        return
    if not (errors := cut_errors(judge.scale, cuts, found.rows)):
        st.markdown("The chart needs this prompt's scores on passes and failures. Run it on the teach side.")
        return
    key, now, allowed = f"cut_{start.definition.digest}", cuts[errors.place], errors.allowed
    left, right = st.columns([3, 2], gap="large")
    with right:
        cut = now
        if len(allowed) > 1:
            cut = st.slider("Cut", allowed[0], allowed[-1], **kept(key, now))
        passes, fails = errors.rates(cut)
        st.markdown(f"False passes: **{share(passes)}**  \nFalse fails: **{share(fails)}**")
        st.caption("From teach-side scores, which flatter. A moved cut is a new prompt, and is scored again.")
        st.button("Try this cut", on_click=run, args=(Edit(cuts=errors.moved(cut)),), disabled=cut == now)
    with left:
        alt = "False passes against false fails, for each cut"
        show(cut_chart(errors, cut), alt, f"chart_{key}", lambda picked: unsaved().update({key: picked}))
