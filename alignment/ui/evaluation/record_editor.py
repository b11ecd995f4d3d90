"""Typing or correcting one record of a dataset."""

import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import streamlit as st

from alignment.domain.dataset import Dataset, Example, RecordKind
from alignment.domain.digest import digest
from alignment.domain.reader import reply_text
from alignment.errors import SamepageError
from alignment.evaluation.datasets import save_record
from alignment.evaluation.fact_matching import listed
from alignment.store.connection import Store, shown_uri
from alignment.store.traces import load_cases
from alignment.ui.evaluation import run_views
from alignment.ui.session import choose
from alignment.ui.text import plain
from alignment.ui.unsaved import forget, kept, offer_undo
from alignment.ui.widgets import attempt, show_outcome

_REPLY = "expected_response"
_LISTS = {"expected_facts": "Expected facts, one a line", "guidelines": "Guidelines, one a line"}
_OTHERS = "Other expectations, as JSON"


def show_editor(store: Store, dataset: Dataset, record: Example | None) -> None:
    """Draw a record's form. With no `record`, it makes a new one, with the inputs that the others have."""
    start = record or Example(_blank_inputs(dataset), kind=RecordKind.REPRESENTATIVE)
    form = f"record_{digest(dataset.name, record.key) if record else 'new'}/"
    shown: dict[tuple[str, str], str] = {}

    def ask(part: str, name: str, label: str, text: str) -> None:
        shown[part, name] = text
        st.text_area(label, height="content", **kept(f"{form}{part}_{name}", text))

    def save() -> str:
        typed = {field: st.session_state[f"{form}{field[0]}_{field[1]}"] for field in shown}
        new = _changed(start, {field: text for field, text in typed.items() if text != shown[field]})
        saved = save_record(store, dataset.name, record, replace(new, kind=st.session_state[f"{form}kind"]))
        forget(form)
        choose("dataset", dataset.name)
        choose("record", saved.key)
        return "Saved."

    for name, value in start.inputs.items():
        label = "Request" if len(start.inputs) == 1 else f"Input: {plain(name)}"
        ask("input", name, label + ", as JSON" * (not isinstance(value, str)), _as_text(value))
    reply = _as_text(start.expectations.get(_REPLY, ""))
    ask("expected", _REPLY, "Expected answer (the ideal reply)", reply)
    for name, label in _LISTS.items():
        ask("expected", name, label, "\n".join(listed(start.expectations, name)))
    others = {k: value for k, value in start.expectations.items() if k not in (_REPLY, *_LISTS)}
    with st.expander("More", expanded=bool(others)):
        ask("others", "", _OTHERS, _as_text(others or ""))
    with st.container(horizontal=True, vertical_alignment="bottom"):
        field = kept(f"{form}kind", start.kind_or_default)
        st.selectbox("Kind", list(RecordKind), format_func=lambda kind: kind.caption, **field)
        st.button("Save the record", type="primary", on_click=attempt, args=("record", save))
    offer_undo(form)
    show_outcome("record")
    if start.outputs is not None:
        with st.expander("Stored answer"):
            st.text(reply_text(start.outputs))
    if start.trace_id and st.button(
        "Open the trace that it came from", icon=":material/open_in_new:", type="tertiary"
    ):
        _show_trace(store, start.trace_id)


@st.dialog("The record’s trace", width="large")
def _show_trace(store: Store, trace_id: str) -> None:
    if not (case := load_cases(store, [trace_id]).get(trace_id)):
        st.info("This trace was deleted.")
        return
    st.caption(plain(trace_id))
    if store.uri.startswith("http"):
        page = f"#/experiments/{store.experiment_id}/traces?selectedEvaluationId={trace_id}"
        st.link_button("Open in MLflow", f"{shown_uri(store.uri).rstrip('/')}/{page}")
    run_views.show_case(case, "record_trace")


def _blank_inputs(dataset: Dataset) -> dict[str, Any]:
    usual = min((record.inputs for record in dataset.records), key=len, default={"input": ""})
    return {name: "" if isinstance(value, str) else value for name, value in usual.items()}


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, indent=1)


def _changed(record: Example, typed: Mapping[tuple[str, str], str]) -> Example:
    """Apply the fields that were typed in. The others keep their stored form, whatever it is."""
    inputs, expected = dict(record.inputs), dict(record.expectations)
    for (part, name), text in typed.items():
        if part == "input":
            inputs[name] = text.strip() if isinstance(inputs[name], str) else _json(text, f"The input {name}")
        elif part == "others":
            if not isinstance(others := _json(text.strip() or "{}", "The other expectations"), dict):
                raise SamepageError(
                    'Other expectations go by name, such as {"permitted_documents": ["help/*"]}.'
                )
            expected = {k: value for k, value in expected.items() if k in (_REPLY, *_LISTS)} | others
        else:
            lines = list(filter(None, map(str.strip, text.splitlines())))
            expected[name] = (text.strip() if name == _REPLY else lines) or None
    return replace(record, inputs=inputs, expectations={k: v for k, v in expected.items() if v is not None})


def _json(text: str, what: str) -> Any:
    try:
        return json.loads(text, parse_constant=int)  # NaN is not JSON, and `int` refuses it.
    except (ValueError, RecursionError) as error:
        raise SamepageError(f"{what} must be JSON: {error}.") from error
