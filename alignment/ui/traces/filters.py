"""The filters above the table. The URL holds them, and they are still there after a visit elsewhere."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import date
from typing import Any

import streamlit as st

from alignment.browsing.rows import Dispute, TraceFilter
from alignment.domain.records import TraceInfo
from alignment.judging.judges import JudgeState
from alignment.labeling.session_plan import TraceChoice
from alignment.labeling.sessions import days_in_ms, read_tags
from alignment.labeling.team import tallies
from alignment.store.connection import Store
from alignment.ui.text import plain

_OF_A_JUDGE = ("by", "label", "verdict", "disagreement", "codes", "title", "run", "source", "against")
_NAMES = ("text", "since", "until", "tag", "version", "ids", *_OF_A_JUDGE)
_DISPUTES = {
    Dispute.JUDGE.value: "Judge and label differ",
    Dispute.RATERS.value: "Raters differ",
    Dispute.DISCUSS.value: "To discuss",
}
_MOST_OFFERED = 200


def restore_filters(store: Store, judge: JudgeState) -> None:
    """A link's filters replace the remembered ones. Those on answers do not pass to another judge."""
    experiment, name, kept = st.session_state.get("trace_filters", (None, None, {}))
    if experiment == store.experiment_id and _in_url() in ({}, kept):
        for key, value in kept.items():
            _set(key, None if name != judge.name and key in _OF_A_JUDGE else value)
    st.session_state["trace_filters"] = store.experiment_id, judge.name, _in_url()


def show_filters(
    judge: JudgeState, answered: Sequence[TraceInfo], recent: Sequence[TraceInfo]
) -> TraceFilter:
    """`answered` and `recent` traces give the choices on offer. Any other tag or version can be typed."""
    scale, known = judge.scale, (*recent, *answered)
    answers = {str(value): scale.caption(value) for value in scale.values}
    tags = {f"{k}={v}" for trace in known for k, v in trace.tags.items() if not k.startswith("samepage.")}
    with st.container(horizontal=True, vertical_alignment="bottom"):
        st.text_input("Text", placeholder="In the request or reply", **_bound("text", ""))
        _select("label", "Label", answers, is_open=not answers)
        _select("verdict", "Verdict", answers, is_open=not answers)
        _select("by", "Rater", {each.rater: each.rater for each in tallies(answered, judge.question)})
        _select("disagreement", "Disagreement", _DISPUTES)
        others = sum(name in st.query_params for name in ("tag", "version", "since", "until"))
        with st.popover("Time and tags" + f" ({others})" * bool(others), key="more_filters"):
            for name, title in (("since", "From"), ("until", "Until")):
                st.date_input(title, None, date(2000, 1, 1), **_bound(name, None, _day(name)))
            _select("tag", "Tag", {each: each for each in sorted(tags)[:_MOST_OFFERED]}, is_open=True)
            versions = sorted({trace.app_version for trace in known if trace.app_version})
            _select("version", "App version", {each: each for each in versions}, is_open=True)
        if _in_url():
            st.button("Clear", type="tertiary", on_click=_clear)
    given = _in_url()
    if "ids" in given or "codes" in given:
        st.caption(f"Only these traces: {plain(given.get('title', 'those of the link that you followed'))}")
    since_ms, until_ms = days_in_ms(_day("since"), _day("until"))
    return TraceFilter(
        TraceChoice(
            since_ms, until_ms, tags=read_tags([given.get("tag", "")]), text=given.get("text", "").strip()
        ),
        given.get("version", ""),
        given.get("by", ""),
        given.get("label", ""),
        given.get("verdict", ""),
        Dispute(given["disagreement"]) if given.get("disagreement") in _DISPUTES else None,
        tuple(filter(None, given.get("ids", "").split(","))),
        frozenset(filter(None, given.get("codes", "").split("."))),
    )


def _select(name: str, title: str, options: Mapping[str, str], *, is_open: bool = False) -> None:
    offered = list(dict.fromkeys([*options, *filter(None, [st.query_params.get(name)])]))
    st.selectbox(
        title,
        offered,
        index=None,
        format_func=lambda each: options.get(each, each),
        placeholder="Any",
        accept_new_options=is_open,
        **_bound(name, None),
    )


def _bound(name: str, empty: object, value: object = ...) -> dict[str, Any]:
    """The arguments that tie a widget to one parameter of the URL."""
    key = f"filter_{name}"
    st.session_state[key] = st.query_params.get(name, empty) if value is ... else value
    return {"key": key, "on_change": lambda: _change({name: st.session_state[key]})}


def _day(name: str) -> date | None:
    with suppress(ValueError):
        if date(1971, 1, 1) < (day := date.fromisoformat(st.query_params.get(name, ""))) < date(9000, 1, 1):
            return day
    return None


def _clear() -> None:
    _change(dict.fromkeys(_NAMES))


def _change(values: Mapping[str, object]) -> None:
    for name, value in {**values, "rows": None}.items():
        _set(name, value)
    st.session_state["trace_filters"] = *st.session_state["trace_filters"][:2], _in_url()


def _set(name: str, value: object) -> None:
    if not value:
        st.query_params.pop(name, None)
    elif st.query_params.get(name) != str(value):
        st.query_params[name] = str(value)


def _in_url() -> dict[str, str]:
    return {name: st.query_params[name] for name in _NAMES if st.query_params.get(name)}
