"""The form for a dataset's thresholds. The screen's gate and CI's file both come from what is saved."""

import re
from collections.abc import Callable, Sequence
from typing import Any

import streamlit as st

from alignment.domain.digest import digest
from alignment.domain.results import Column
from alignment.errors import SamepageError
from alignment.evaluation.gate import OBJECTIVES
from alignment.evaluation.thresholds import save_thresholds
from alignment.files.thresholds import Thresholds, as_toml, read_thresholds
from alignment.store.connection import Store
from alignment.store.dataset_settings import saved_thresholds
from alignment.ui.text import plain
from alignment.ui.unsaved import forget, has_changes, kept, offer_undo, unsaved
from alignment.ui.widgets import attempt, show_outcome

THRESHOLDS_FORM = "thresholds_"
_MAX_DIGITS = 40
_CEILINGS = {
    "max_regressed": "Records that regressed, at most",
    "max_errors": "Share with errors (0 to 1), at most",
    "max_p95_seconds": "p95 latency in seconds, at most",
    "max_cost": "Dollars a record, at most",
    "max_memory_gb": "Memory in GB, at most",
}


def show_thresholds(
    store: Store, dataset: str, saved: str | None, limits: Thresholds, columns: Sequence[Column]
) -> None:
    """Draw the form. It starts from `limits`, which are those in `saved` or else a suggestion."""
    form = f"{THRESHOLDS_FORM}{digest(dataset)}/"
    if not has_changes(form):  # What the person saw before typing, so that a later change is not overwritten.
        unsaved()[f"seen_{form}"] = saved
    seen, file_key = unsaved().get(f"seen_{form}"), f"{form}file_{digest(saved)}"
    labels: dict[tuple[str, ...], str] = {}

    def ask(label: str, value: float | None, *field: str) -> None:
        # A number field that starts with a value cannot be emptied, so no threshold could be taken away.
        labels[field] = label
        blank = str(Thresholds().max_errors) if field == ("max_errors",) else "No limit"
        shown = "" if value is None else repr(value).removesuffix(".0")
        st.text_input(plain(label), placeholder=blank, width=280, **kept(f"{form}_{field}", shown))

    def typed() -> bytes:
        values: dict[str, Any] = {**limits.model_dump(exclude_unset=True), "at_least": {}, "at_most": {}}
        values["objective"] = st.session_state[f"{form}_objective"] or None
        for field, label in labels.items():
            table = values[field[0]] if len(field) > 1 else values
            table[field[-1]] = _number(st.session_state[f"{form}_{field}"], label)
        data = as_toml(values).encode()
        is_unchanged = read_thresholds(data).model_dump() == limits.model_dump()
        return saved.encode() if saved and is_unchanged else data  # A loaded file keeps its comments.

    def save(read: Callable[[], bytes], offers_file: bool = False) -> None:
        def write() -> str:
            if saved_thresholds(store.fresh(), dataset) != seen:
                forget(form)
                raise SamepageError(
                    "Someone else has changed the thresholds, as shown now. Make your change again."
                )
            save_thresholds(store, dataset, read())
            forget(form)
            st.session_state["offers_gate_file"] = offers_file
            return "Saved in MLflow."

        attempt("thresholds", write)

    def load() -> None:
        if file := st.session_state[file_key]:
            save(file.getvalue)

    st.markdown(f"**Thresholds for {plain(dataset or 'runs on traces')}**")
    rates = {column.name for column in columns if column.is_pass_fail}
    with st.container(horizontal=True, vertical_alignment="bottom"):
        for name in dict.fromkeys([*(each.name for each in columns), *limits.at_least, *limits.at_most]):
            what = f"{name}: {'pass rate (0 to 1)' if name in rates else 'mean'}"
            ask(f"{what}, at least", limits.at_least.get(name), "at_least", name)
            if name not in rates or name in limits.at_most:
                ask(f"{what}, at most", limits.at_most.get(name), "at_most", name)
        for name, label in _CEILINGS.items():
            ask(label, getattr(limits, name), name)
        st.selectbox(
            "Among several that pass, choose by",
            list(dict.fromkeys(["", *(c.name for c in columns), *OBJECTIVES, limits.objective or ""])),
            format_func=lambda name: name or "Nothing",
            width=280,
            **kept(f"{form}_objective", limits.objective or ""),
        )
    with st.container(horizontal=True):
        st.button("Save", type="primary", on_click=save, args=(typed,))
        st.button("Save as gate.toml", icon=":material/download:", on_click=save, args=(typed, True))
        offer_undo(form)
    show_outcome("thresholds")
    st.file_uploader("Or load a gate.toml", "toml", key=file_key, on_change=load, max_upload_size=1)
    if st.session_state.pop("offers_gate_file", False) and saved:
        _offer_file(saved, limits)


def _number(text: str, label: str) -> float | None:
    if not text.strip():
        return None
    if not re.fullmatch(r"-?(\d+\.?\d*|\.\d+)(e[-+]?\d{1,2})?", text.strip()) or len(text) > _MAX_DIGITS:
        raise SamepageError(f"“{label}” takes a number such as 0.9, not “{text[:_MAX_DIGITS]}”.")
    return int(number) if (number := float(text)).is_integer() else number


@st.dialog("The gate in CI")
def _offer_file(text: str, limits: Thresholds) -> None:
    baseline = " --baseline RUN" * (limits.max_regressed is not None)
    st.code(text, "toml")
    st.download_button("Download gate.toml", text, "gate.toml", type="primary", on_click="ignore")
    st.markdown(
        f"With the file in your repository, run `samepage gate gate.toml RUN{baseline}`. "
        "Leave the file out to use the thresholds that are saved in MLflow."
    )
