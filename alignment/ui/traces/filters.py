"""The filters above the table. The URL holds them, and they are still there after a visit elsewhere."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import date
from functools import partial
from typing import Any

import streamlit as st

from alignment.browsing.rows import Dispute, TraceFilter
from alignment.browsing.search import find_traces
from alignment.judging.judges import JudgeState
from alignment.labeling.saving import answered_traces
from alignment.labeling.session_plan import TraceChoice
from alignment.labeling.sessions import days_in_ms, read_tags
from alignment.labeling.team import tallies
from alignment.store.cache import cached
from alignment.store.connection import Store
from alignment.ui.text import plain
from alignment.ui.widgets import bound

_OF_A_JUDGE = ("by", "label", "verdict", "disagreement", "codes", "title", "run", "source", "against")
_NAMES = ("text", "since", "until", "tag", "version", "ids", *_OF_A_JUDGE)
_DISPUTES = {
    Dispute.JUDGE.value: "Judge and label differ",
    Dispute.RATERS.value: "Raters differ",
    Dispute.DISCUSS.value: "To discuss",
}
_TITLES = {
    "label": "Label",
    "verdict": "Verdict",
    "by": "Rater",
    "disagreement": "Disagreement",
    "since": "From",
    "until": "Until",
    "tag": "Tag",
    "version": "App version",
}
_MOST_OFFERED = 200


def restore_filters(store: Store, judge: JudgeState) -> None:
    """Put the last visit's filters in the URL, unless a link has set some.

    Those on answers do not pass to another judge.
    """
    experiment, name, earlier = st.session_state.get("trace_filters", (None, None, {}))
    if experiment == store.experiment_id and _in_url() in ({}, earlier):
        for key, value in earlier.items():
            _set(key, None if name != judge.name and key in _OF_A_JUDGE else value)
    st.session_state["trace_filters"] = store.experiment_id, judge.name, _in_url()


def show_filters(store: Store, judge: JudgeState) -> None:
    """Draw the search box, and the other filters behind a button."""
    st.text_input(
        "Search requests and replies",
        placeholder="Search the text",
        icon=":material/search:",
        label_visibility="collapsed",
        width=200,
        **_bound("text", st.query_params.get("text", "")),
    )
    filters = st.popover(
        "Filters", icon=":material/filter_list:", key="trace_filters_open", on_change="rerun"
    )
    if filters.open:  # Finding the choices takes seconds in a large experiment.
        with filters:
            _show_choices(store, judge)


def _show_choices(store: Store, judge: JudgeState) -> None:
    """Offer what the newest and the answered traces have. Any other tag or version can be typed."""
    newest = cached(store, "newest traces", lambda: find_traces(store, [], TraceFilter()).rows)
    answered = answered_traces(store, judge.name)
    traces = (*(row.trace for row in newest), *answered)
    tags = {f"{k}={v}" for trace in traces for k, v in trace.tags.items() if not k.startswith("samepage.")}
    with st.container(horizontal=True, width=440):
        for name in ("label", "verdict"):
            _select(name, judge, map(str, judge.scale.values), is_open=not judge.scale.values)
    with st.container(horizontal=True, width=440):
        _select("disagreement", judge, _DISPUTES)
        _select("by", judge, (each.rater for each in tallies(answered, judge.question)))
    with st.container(horizontal=True, width=440):
        _select("tag", judge, sorted(tags)[:_MOST_OFFERED], is_open=True)
        _select("version", judge, sorted(filter(None, {t.app_version for t in traces})), is_open=True)
    with st.container(horizontal=True, width=440):
        for name in ("since", "until"):
            st.date_input(_TITLES[name], None, date(2000, 1, 1), **_bound(name, _day(name)))


def show_active_filters(judge: JudgeState) -> None:
    """Name the filters that are set, and offer to clear them."""
    given = _in_url()
    texts = [
        f"{title}: {_caption(name, judge, given[name])}" for name, title in _TITLES.items() if name in given
    ]
    if "ids" in given or "codes" in given:
        texts.append(f"Only: {given.get('title', 'those of the link that you followed')}")
    with st.container(horizontal=True, vertical_alignment="center"):
        if texts:
            st.markdown(" ".join(f":blue-badge[{plain(text)}]" for text in texts), width="content")
        if given:
            st.button("Clear", type="tertiary", on_click=_change, args=(dict.fromkeys(_NAMES),))


def filter_in_url() -> TraceFilter:
    given = _in_url()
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


def _select(name: str, judge: JudgeState, options: Iterable[str], *, is_open: bool = False) -> None:
    chosen = st.query_params.get(name)
    st.selectbox(
        _TITLES[name],
        list(dict.fromkeys([*options, *filter(None, [chosen])])),
        index=None,
        format_func=partial(_caption, name, judge),
        placeholder="Any",
        accept_new_options=is_open,
        **_bound(name, chosen),
    )


def _caption(name: str, judge: JudgeState, value: str) -> str:
    answers = {str(each): judge.scale.caption(each) for each in judge.scale.values}
    return {"label": answers, "verdict": answers, "disagreement": _DISPUTES}.get(name, {}).get(value, value)


def _bound(name: str, value: object) -> dict[str, Any]:
    """Return the arguments that tie a widget to one parameter of the URL."""
    return bound(f"filter_{name}", value, lambda chosen: _change({name: chosen}))


def _day(name: str) -> date | None:
    with suppress(ValueError):
        if date(1971, 1, 1) < (day := date.fromisoformat(st.query_params.get(name, ""))) < date(9000, 1, 1):
            return day
    return None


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
