"""Try several, and the learning curve. Both stay on the teach side, and call no model until a click."""

import streamlit as st

from alignment.aligning.cross_validation import start_version
from alignment.aligning.forecasting import forecast_curve, forecast_several
from alignment.aligning.learning_curve import Curve, last_curve, learning_curve
from alignment.aligning.try_several import Contest, ContestEntry, last_contest, try_several
from alignment.errors import SamepageError
from alignment.judges.usage import Cap
from alignment.judging.judges import JudgeState
from alignment.stats.wording import moment, number, percent
from alignment.store.connection import Store
from alignment.ui import screens
from alignment.ui.align.options import EMBEDDER, Options, model_name_input, offer_run, optimizers_input
from alignment.ui.charts.studies import contest_chart, curve_chart
from alignment.ui.charts.style import show
from alignment.ui.text import plain
from alignment.ui.widgets import show_failure

CONTEST_EXPANDER, CURVE_EXPANDER = "expander_contest", "expander_curve"


def show_contest(store: Store, judge: JudgeState, options: Options, cap: Cap | SamepageError) -> None:
    if contest := last_contest(store, judge.name):
        _show_result(judge, contest)
        st.divider()
    st.markdown(
        "Compare optimizers and models on the teach labels. Only the winner goes on to the held-out ones. "
        "Teach traces go to every model named here."
    )
    live = judge.require_live()
    if (start := start_version(store, live)) != live:
        st.caption(
            f"Version {live.number} has learned from these labels, so it cannot be checked on them. "
            f"All start from version {start.number}, and the winner is then measured against version "
            f"{live.number}."
        )
    left, right = st.columns(2, gap="large")
    with left:
        optimizers, embedder = optimizers_input(judge), None
        if "memalign" in optimizers:
            embedder = model_name_input(judge, "embedder_to_try", "Embedding model for memalign", EMBEDDER)
    with right:
        label = "Models to try beside the judge's own, between commas"
        typed = model_name_input(judge, "models", label, "Such as openai:/gpt-4.1-nano") or ""
    chosen = {
        "name": judge.name,
        "optimizers": optimizers,
        "models": typed.replace(",", " ").split(),
        "reflection_model": options.reflection_model,
        "embedding_model": embedder,
    }
    offer_run(store, judge, cap, "Try them", forecast_several, try_several, chosen, expander=CONTEST_EXPANDER)


def show_curve(store: Store, judge: JudgeState, options: Options, cap: Cap | SamepageError) -> None:
    if curve := last_curve(store, judge.name):
        _show_finding(curve.sentence)
        show(curve_chart(curve.points), "Kappa against the number of labels taught", "curve")
        st.caption(f"With {plain(curve.optimizer)}. {_basis(curve)}")
    else:
        st.markdown("Teach the judge from more and more of the teach labels, and check it on the others.")
    chosen = {
        "name": judge.name,
        "optimizer": options.optimizer,
        "reflection_model": options.reflection_model,
        "embedding_model": options.embedding_model,
    }
    title = "Draw the curve again" if curve else "Draw the curve"
    offer_run(store, judge, cap, title, forecast_curve, learning_curve, chosen, expander=CURVE_EXPANDER)


def _show_finding(sentence: str) -> None:
    answer, _, evidence = sentence.removesuffix(".").partition(": ")
    st.markdown(f"#### {plain(answer)}.", anchors=False)
    if evidence:
        st.markdown(plain(f"{evidence[0].upper()}{evidence[1:]}."))


def _show_result(judge: JudgeState, contest: Contest) -> None:
    entries = contest.entries
    _show_finding(contest.sentence)
    left, right = st.columns(2, gap="large")
    with left:
        if all(entry.dollars is not None for entry in entries if not entry.error):
            cost = contest_chart(
                entries, lambda e: e.dollars and 1000 * e.dollars, "Dollars for 1,000 verdicts"
            )
        else:
            cost = contest_chart(entries, lambda entry: entry.tokens, "Tokens a verdict (a price is unknown)")
        show(cost, "Kappa against cost", "contest_cost")
    with right:
        latency = contest_chart(entries, lambda entry: entry.seconds, "Seconds a verdict (median)")
        show(latency, "Kappa against latency", "contest_latency")
    st.table(
        [_table_row(place, e, e == contest.winner) for place, e in enumerate(entries, 1)], hide_index=True
    )
    for entry in entries:
        if entry.error:
            show_failure(f"{entry.title} failed. {entry.error}")
    legend = "Blue is aligned, orange is not. The best may owe its lead to luck."
    st.caption(f"{legend} {contest.start_sentence} {_basis(contest)}")
    if contest.alignment:
        title = "See the winner on the held-out side"
        screens.link("agreement", title, primary=False, judge=judge.name, run=contest.alignment)
    else:
        st.markdown("To measure the winner on the held-out side, choose it under Options, and align.")


def _table_row(place: int, entry: ContestEntry, has_won: bool) -> dict[str, str]:
    cells = {
        "Kappa": number(entry.kappa),
        "Agreement": percent(entry.accuracy),
        "n": f"{entry.n:,}",
        "Cost of 1,000 verdicts": entry.cost_text,
        "Time a verdict": entry.time_text,
    }
    name = f"**{place}** {plain(entry.title)}" + " :blue-badge[Winner]" * has_won
    return {"Judge": name} | {title: "" if entry.error else plain(text) for title, text in cells.items()}


def _basis(study: Contest | Curve) -> str:
    labels = "the teach side" + ", model-labelled" * study.is_model_labelled
    return plain(
        f"Cross-validated on {labels}, on {moment(study.time_ms)}. Whiskers are 95% intervals. "
        f"Used {study.usage}."
    )
