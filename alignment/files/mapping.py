"""Deciding what each column is: as the user said, else as its tool states, else by its name."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import pairwise, product

from alignment.errors import SamepageError
from alignment.files.json_records import is_messages
from alignment.files.roles import (
    ANSWER_ROLES,
    ANSWER_WORDS,
    FINAL_WORDS,
    MODEL_WORDS,
    PERSON_WORDS,
    RATIONALE_WORDS,
    RECORDED,
    ROLE_BY_NAME,
    SINGLE_ROLES,
    Role,
    Use,
    name_key,
    words_of,
)
from alignment.files.table import (
    ENVELOPES,
    PICKED_ENDING,
    TAUGHT_ENDING,
    WEIGHT_ENDING,
    Table,
    leaf,
    quoted_names,
    unpacked,
)

_EXAMPLES = 200
_SHORT_CHARS = 200


def complete(table: Table, given: Sequence[Use], ignored: Collection[str] = ()) -> list[Use]:
    """Return the user's choices, and for each role left open, the columns whose names settle it."""
    uses = [replace(use, column=table.find(use.column)) for use in dict.fromkeys(given)]
    uses = [replace(u, of=table.find(u.of)) if u.role is Role.RATIONALE and u.of else u for u in uses]
    taken = {use.column for use in uses} | set(map(table.find, ignored))
    named = {use.role for use in uses}
    stated = [use for use in table.declared if use.column not in taken]
    if not named & set(ANSWER_ROLES):
        uses += [use for use in stated if use.role in ANSWER_ROLES]
    explained = {use.column for use in uses} - {use.of for use in uses if use.role is Role.RATIONALE}
    uses += [use for use in stated if use.role is Role.RATIONALE and use.of in explained]
    uses += [use for use in stated if not use.of and (use.role is Role.TAG or use.role not in named)]
    named |= {use.role for use in uses if not use.of}
    taken |= {use.column for use in table.declared}
    free = [column for column in table.columns if column not in taken | {use.column for use in uses}]
    by_name = [Use(column, role) for column in free if (role := _role_by_name(table, column))]
    counts = Counter(use.role for use in by_name)
    uses += [
        use
        for use in by_name
        if (use.role is Role.TAG or use.role not in named)
        and (use.role not in SINGLE_ROLES or counts[use.role] == 1)
    ]
    if all(use.role is not Role.RATER for use in uses) or sum(use.role is Role.LABEL for use in uses) > 1:
        # Else each row has one rater's answer, and `final_score` is only what they called it.
        uses = [
            replace(u, role=Role.FINAL) if u.role is Role.LABEL and _is_final(table, u) else u for u in uses
        ]
    judges = {use.of for use in uses if use.role in (Role.LABEL, Role.FINAL)}
    if len(judges) == 1 and Role.VERDICT not in named:
        uses += [Use(column, Role.VERDICT, *judges) for column in free if name_key(column) in RECORDED]
    if Role.RATIONALE not in named:
        uses += [Use(c, Role.RATIONALE) for c in free if has_word(c, RATIONALE_WORDS) and _explained(c, uses)]
    uses = [
        replace(u, of=u.of or _explained(u.column, uses, is_certain=True)) if u.role is Role.RATIONALE else u
        for u in uses
    ]
    return [use for use in uses if use.role is not Role.ID or Role.ID in named or _is_items_id(table, uses)]


def check(table: Table, uses: Sequence[Use]) -> None:
    """Refuse a mapping from which no trace can be made, or that could be read in two ways."""
    roles = Counter(use.role for use in uses)
    for role in SINGLE_ROLES:
        if roles[role] > 1:
            columns = quoted_names([use.column for use in uses if use.role is role])
            raise SamepageError(f"Only one column can be the {role.replace('_', ' ')}: {columns}.")
    answers = {use.column for use in uses if use.role in ANSWER_ROLES}
    for use in uses:
        if use.role is Role.RATIONALE and use.of not in answers:
            raise SamepageError(
                f"Say which column of labels or verdicts '{use.column}' gives the reasons for."
            )
    if lacking := missing(table, uses):
        part = "reply" if lacking is Role.OUTPUT else "request"
        raise SamepageError(
            f"Which column is the {part} (--{lacking})? The file has: {quoted_names(table.columns)}."
        )


def missing(table: Table, uses: Sequence[Use]) -> Role | None:
    """Return the role that some column must yet be given.

    A trace's id stands in for its request and reply.
    """
    roles = {use.role for use in uses}
    if Role.TRACE_ID in roles:
        return None
    if Role.OUTPUT not in roles and not any(u.role is Role.INPUT and is_chat(table, u.column) for u in uses):
        return Role.OUTPUT
    return Role.INPUT if Role.INPUT not in roles and unused(table, uses) else None


def unused(table: Table, uses: Sequence[Use]) -> list[str]:
    used = {use.column for use in uses}
    inside = tuple(f"{column}." for column in used)
    used |= {column.partition(".")[0] for column in used} | {column + TAUGHT_ENDING for column in used}
    used |= {use.of + ending for use in uses for ending in (PICKED_ENDING, WEIGHT_ENDING)}
    return [column for column in table.columns if column not in used and not column.startswith(inside)]


def is_chat(table: Table, column: str) -> bool:
    return any(is_messages(unpacked(value)) for value in table.examples(column, 1))


def _role_by_name(table: Table, column: str) -> Role | None:
    parent = column.removesuffix(leaf(column))
    role = ROLE_BY_NAME.get(name_key(leaf(column)))
    if parent not in ENVELOPES:
        role = {"inputs.": Role.INPUT, "expectations.": Role.EXPECTATION}.get(parent) or (
            role if role is Role.TAG and parent in ("metadata.", "meta.") else None
        )
    if role in (None, Role.INPUT, Role.OUTPUT, Role.CONTEXT, Role.EXPECTATION):
        return role
    examples = table.examples(column, _EXAMPLES)
    if role is Role.CONVERSATION and is_chat(table, column):
        return Role.INPUT
    is_short = all(len(str(value)) <= _SHORT_CHARS for value in examples)
    return role if examples and (is_short or role is Role.RATER) else None


def _is_final(table: Table, use: Use) -> bool:
    # In `final_answer_correct` the word is about the reply, and a tool states which labels are final.
    words = words_of(use.column)
    about_reply = any(pair in pairwise(words) for pair in product(["final"], ("answer", "response", "reply")))
    is_own = has_word(use.column, FINAL_WORDS - set(words_of(use.of)))
    return is_own and not about_reply and all(use.column != each.column for each in table.declared)


def _is_items_id(table: Table, uses: Sequence[Use]) -> bool:
    # Where each rater has a row, an `id` that differs between the rows of one reply numbers the labels.
    roles = {use.role: use.column for use in uses}
    if Role.RATER not in roles:
        return True
    content = [use.column for use in uses if use.role in (Role.INPUT, Role.OUTPUT, Role.CONTEXT)]
    rows = [(str(row.get(roles[Role.ID])), repr([row.get(c) for c in content])) for row in table.rows]
    items = {item for _, item in rows}
    rated = {(item, str(row.get(roles[Role.RATER]))) for (_, item), row in zip(rows, table.rows, strict=True)}
    return len(set(rows)) < len(rows) or len(rated) < 1.1 * len(items)


def _explained(column: str, uses: Sequence[Use], *, is_certain: bool = False) -> str:
    """Return the one column of answers that fits a rationale's name, as `rater_2` fits `comment_2`.

    Where the column `is_certain` to hold rationales, a lone column of answers fits whatever its name.
    """
    stem = set(words_of(column)) - RATIONALE_WORDS
    answers = [use for use in uses if use.role in ANSWER_ROLES]
    labels = [use for use in answers if use.role is Role.LABEL] or answers
    if is_certain and len(answers) == 1:
        fitting = answers
    elif stem & MODEL_WORDS:
        exact = [use for use in answers if stem <= set(words_of(use.column))]
        fitting = exact or [use for use in answers if use.role is Role.VERDICT]
    elif stem <= PERSON_WORDS | ANSWER_WORDS:
        fitting = labels
    else:
        fitting = [use for use in answers if stem <= set(words_of(use.column))]
    return fitting[0].column if len(fitting) == 1 else ""


def has_word(column: str, words: Collection[str]) -> bool:
    return any(word in words for word in words_of(column))
