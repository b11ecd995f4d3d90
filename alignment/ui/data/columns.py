"""The Data screen's choices: what each column is, and how each spelling of a label is read."""

from collections.abc import Sequence
from dataclasses import replace

import streamlit as st

from alignment.data.value_mapping import ImportedAnswers, Respellings, Spelling
from alignment.domain.scale import MAX_VALUES, Value
from alignment.files.label_cells import text_of
from alignment.files.proposal import raters_or_questions, usual_judge
from alignment.files.roles import ANSWER_ROLES, Role, Use, tidy_name
from alignment.files.table import Table
from alignment.ui.text import plain
from alignment.ui.unsaved import kept, unsaved
from alignment.ui.widgets import bound

CAPTIONS = {
    None: "Leave out",
    Role.INPUT: "Request",
    Role.OUTPUT: "Reply",
    Role.LABEL: "A person's label",
    Role.FINAL: "The agreed, final label",
    Role.VERDICT: "A judge's verdict",
    Role.RATIONALE: "Reason for a label",
    Role.RATER: "Who gave the label",
    Role.CONTEXT: "Retrieved passages",
    Role.EXPECTATION: "Expected answer",
    Role.CONVERSATION: "Conversation id",
    Role.GROUP: "Group of related rows",
    Role.TAG: "Tag to filter by",
    Role.ID: "The row's own id",
    Role.TRACE_ID: "Id of an existing trace",
}
_ROLE_NAMED = {caption: role for role, caption in CAPTIONS.items()}
_WIDTHS = (5, 3, 3)
_EXAMPLE_CHARS = 90
_COLUMNS_SHOWN = 25
_COLUMNS_NAMED = 4
_SPELLINGS_PER_ROW = 4
_LEAVE_OUT = "Leave out"


def choose_uses(table: Table, proposed: Sequence[Use], judges: Sequence[str], key: str) -> tuple[Use, ...]:
    """Ask what each column is. In a wide file, columns that are left out are added by name."""
    first = {use.column: use for use in proposed}
    # A tool's export may state a use for a field inside a column.
    inside = [column for column in first if column not in table.columns]
    parents = {column.partition(".")[0] for column in inside}
    columns = [*inside, *(column for column in table.columns if column not in parents)]
    if len(columns) > _COLUMNS_SHOWN:
        others = [column for column in columns if column not in first]
        added = st.multiselect(
            "More columns of this file", others, placeholder="Add a column", **kept(f"{key}/more", [])
        )
        columns = [*(column for column in columns if column in first), *added]
    if not table.declared and (unclear := raters_or_questions(proposed)):
        proposed = _ask_raters_or_questions(proposed, unclear, judges, key)
        first = {use.column: use for use in proposed}
    names = list(dict.fromkeys(use.of for use in proposed if use.role in ANSWER_ROLES))
    if len(names) == 1:  # One choice then names the judge of every column.
        named = st.selectbox(
            "Which judge are the labels for? Choose one, or type a new name.",
            list(dict.fromkeys([*names, *judges])),
            accept_new_options=True,
            width=460,
            **kept(f"{key}/judge/{names[0]}", names[0]),
        )
        names = [(named or names[0]).strip()]
    offered = list(dict.fromkeys([*names, *judges])) or ["quality"]
    uses, reasons = [], []
    for column in columns:
        about, what, whose = st.columns(_WIDTHS, vertical_alignment="center")
        example = " · ".join(dict.fromkeys(text_of(v)[:_EXAMPLE_CHARS] for v in table.examples(column, 4)))
        cut = example[:_EXAMPLE_CHARS] + "…" * (len(example) > _EXAMPLE_CHARS)
        about.markdown(f"**{plain(column)}**  \n:small[{plain(cut) or '(empty)'}]")
        guess = first.get(column)
        field = kept(f"{key}/role/{column}", CAPTIONS[guess.role if guess else None])
        caption = what.selectbox(
            f"What {plain(column)} is", _ROLE_NAMED, label_visibility="collapsed", **field
        )
        if (role := _ROLE_NAMED[caption]) in ANSWER_ROLES:
            judge = whose.selectbox(
                f"Judge for {plain(column)}",
                offered,
                format_func="For {}".format,
                accept_new_options=True,
                label_visibility="collapsed",
                **kept(
                    f"{key}/judge/{names}/{column}", guess.of if guess and guess.of in names else offered[0]
                ),
            )
            uses.append(Use(column, role, (judge or "").strip()))
        elif role is Role.RATIONALE:
            reasons.append((Use(column, role, guess.of if guess else ""), whose))
        elif role:
            uses.append(Use(column, role))
    answers = [use.column for use in uses if use.role in ANSWER_ROLES]
    for use, cell in reasons:
        explained = cell.selectbox(
            f"The column that {plain(use.column)} explains",
            answers,
            format_func="Explains {}".format,
            label_visibility="collapsed",
            **kept(
                f"{key}/explains/{use.column}", use.of if use.of in answers else next(iter(answers), None)
            ),
        )
        uses.append(replace(use, of=explained or ""))
    return tuple(uses)


def _ask_raters_or_questions(
    proposed: Sequence[Use], unclear: Sequence[Use], judges: Sequence[str], key: str
) -> list[Use]:
    """Ask whether columns are raters or questions, which their names alone cannot always tell."""
    are_raters = len({use.of for use in unclear}) == 1
    named = ", ".join(f"**{plain(use.column[:30])}**" for use in unclear[:_COLUMNS_NAMED])
    options = ("People who answered the same question", "Different questions")
    label = f"The columns {named}{'…' * (len(unclear) > _COLUMNS_NAMED)} are"
    chosen = st.radio(
        label, options, horizontal=True, **kept(f"{key}/raters", options[0 if are_raters else 1])
    )
    if (chosen == options[0]) == are_raters:
        return list(proposed)
    shared = usual_judge(judges)
    return [
        replace(use, of=tidy_name(use.column) if are_raters else shared) if use in unclear else use
        for use in proposed
    ]


def respellings(key: str) -> Respellings:
    chosen: dict[tuple[str | None, str], Value] = unsaved().get(f"{key}/respellings", {})
    return dict(chosen)


def choose_values(answers: ImportedAnswers, key: str) -> None:
    """Ask what each spelling is to be stored as. A change is kept for `respellings`."""
    scale, spellings = answers.scale, list(answers.spellings.values())
    whose = "The answers" if answers.is_settled else "The answers found"
    st.markdown(f"{whose} for **{plain(answers.judge)}**" + (f": {plain(scale.allowed)}." if scale else ""))
    if len(spellings) > 2 * MAX_VALUES or (scale and not scale.values):
        # Numbers stand for themselves, so only what needs a decision is listed.
        spellings = [each for each in spellings if not isinstance(each.value, int | float)][:MAX_VALUES]
    values = scale.values if scale and answers.is_settled else ()
    found = (each.value for each in answers.spellings.values() if each.value is not None)
    options = {str(value): value for value in values or (found if not scale or scale.values else ())}
    for start in range(0, len(spellings), _SPELLINGS_PER_ROW):
        row = spellings[start : start + _SPELLINGS_PER_ROW]
        for cell, spelling in zip(st.columns(_SPELLINGS_PER_ROW), row, strict=False):
            with cell:
                _choose_value(answers.judge, spelling, dict(list(options.items())[: 2 * MAX_VALUES]), key)


def _choose_value(judge: str, spelling: Spelling, options: dict[str, Value], key: str) -> None:
    current = _LEAVE_OUT if spelling.value is None else str(spelling.value)

    def keep(picked: str | None) -> None:
        picked = picked or spelling.written
        value = "" if picked == _LEAVE_OUT else options.get(picked, picked)
        unsaved().setdefault(f"{key}/respellings", {})[judge, spelling.written] = value

    offered = [*options, current, current if spelling.problem else spelling.written, _LEAVE_OUT]
    st.selectbox(
        f"“{plain(spelling.written[:60])}” ({spelling.count:,}×) becomes",
        list(dict.fromkeys(offered)),
        placeholder="Choose what it means",
        accept_new_options=True,
        **bound(f"{key}/value/{judge}/{spelling.written}", None if spelling.problem else current, keep),
    )
