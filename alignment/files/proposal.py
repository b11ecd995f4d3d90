"""The Data screen's first guess at which columns hold answers, and whose. A person checks it."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import combinations

from alignment.domain.scale import MAX_INFERRED_GRADES, Value, as_number, spelling
from alignment.files.label_cells import is_pass_or_fail
from alignment.files.mapping import complete, has_word, unused
from alignment.files.roles import (
    ANSWER_WORDS,
    FINAL_WORDS,
    MODEL_WORDS,
    PERSON_WORDS,
    RATIONALE_WORDS,
    Role,
    Use,
    name_key,
    word_set,
    words_of,
)
from alignment.files.table import ENVELOPES, Table, is_blank, leaf, unpacked

_EXAMPLES = 200
_ANSWER_CHARS = 60
_USUAL_JUDGE = "quality"


# These say who answered, or when, and nothing about the question.
_NO_TOPIC = (PERSON_WORDS | ANSWER_WORDS | MODEL_WORDS | FINAL_WORDS) | word_set(
    "recorded old new previous prior current original first second third baseline mini by of the dr mr ms mrs"
)
_NO_RATER = word_set("gold truth majority agreed outcome result baseline old previous prior current system")
_CRITERIA = word_set(
    "is has was does ok good bad pass passed correct accurate safe unsafe toxic concise clear polite "
    "complete tone style format quality relevant relevance grounded resolved solved fluent fluency coherent "
    "coherence consistent consistency accuracy safety clarity harm bias biased valid true factual facts "
    "honest friendly empathy empathetic brief refusal refused compliant compliance supported cited citation "
    "pii spam right wrong topic answer answered context response reply overall escalated precision recall "
    "success appropriate error legal grammar spelling professional detail detailed adherence"
)
_CRITERION_ENDING = re.compile(r".{3,}(ful|ness|ity|ble|tion|less|ous|ive|ized|ised|ated)")
_ROW_NUMBERS = ("column 1", "index", "Unnamed: 0")  # As pandas writes them.
_MEASURES = word_set(
    "id n num count tokens length words chars turns seconds ms year month day agreement agree"
)


def propose(table: Table, judges: Sequence[str]) -> list[Use]:
    """Return `complete`'s uses, and a guess for each column that seems to hold answers."""
    settled = complete(table, ())
    if any(use.of for use in table.declared):
        return settled
    taken = {use.column for use in settled}
    free = [column for column in table.columns if column not in taken and _could_be_answers(table, column)]
    found = [column for column in free if _is_named(column, judges) or _is_yes_or_no(table, column)]
    found += _agreeing(table, [column for column in free if column not in found])
    roles = {column: _role(column, judges) for column in free if column in found}
    people = [column for column, role in roles.items() if role is Role.LABEL]
    topics = _topics(people, judges)
    # Beside `rater_1` and `rater_2`, a lone `baseline` could be a person, a model or the outcome.
    unclear = [c for c in people if not topics[c] and not has_word(c, PERSON_WORDS | ANSWER_WORDS)]
    names = [column for column in unclear if not has_word(column, _NO_RATER)]
    if len(names) < 2 or sum(has_word(column, PERSON_WORDS) for column in people) > 1:
        names = [column for column in unclear if len(people) == 1]
    topics = {column: topic for column, topic in topics.items() if column in names or column not in unclear}
    usual = usual_judge(judges)
    others = {c: _topic(c, [*judges, *filter(None, topics.values())]) for c in roles if c not in people}
    if not any(topics.values()) and len(named := set(others.values()) - {""}) == 1:
        usual = named.pop()
    guessed = [Use(column, Role.LABEL, topic or usual) for column, topic in topics.items()]
    labelled = {use.of for use in guessed} or {usual}
    for column, topic in others.items():
        if judge := topic or (usual if usual in labelled else min(labelled) if len(labelled) == 1 else ""):
            guessed.append(Use(column, roles[column], judge))
    return complete(table, guessed)


def usual_judge(judges: Sequence[str]) -> str:
    """Return the judge for answers whose columns name none."""
    return judges[0] if len(judges) == 1 else _USUAL_JUDGE


def raters_or_questions(uses: Sequence[Use]) -> list[Use]:
    """Return the columns of labels that could be several raters as well as several questions."""
    labels = [use for use in uses if use.role is Role.LABEL]
    unclear = [use for use in labels if not has_word(use.column, PERSON_WORDS) and _has_own_name(use.column)]
    return unclear if len(unclear) > 1 and len({use.of for use in unclear}) in (1, len(unclear)) else []


def columns_left_out(table: Table, uses: Sequence[Use]) -> list[str]:
    """Return the unused columns that are not empty, first those that may hold answers."""

    def seems_answers(column: str) -> bool:
        if any(use.column == column for use in table.declared) or column.startswith("feedback"):
            return True
        return _could_be_answers(table, column) and (_is_named(column, ()) or _is_yes_or_no(table, column))

    filled = (column for column in unused(table, uses) if table.examples(column, 1))
    return sorted(filled, key=lambda column: not seems_answers(column))


def _answers(table: Table, column: str) -> list[object]:
    return [unpacked(value) for value in table.examples(column, _EXAMPLES)]


def _could_be_answers(table: Table, column: str) -> bool:
    parent = column.removesuffix(leaf(column))
    if not (parent in ENVELOPES or has_word(parent, ANSWER_WORDS)) or has_word(column, _MEASURES):
        return False
    if _is_row_number(table, column) or _is_ragas_metric(table, column):
        return False
    if has_word(column, RATIONALE_WORDS) and not has_word(column, ANSWER_WORDS):
        return _is_yes_or_no(table, column)
    answers = _answers(table, column)
    return bool(answers) and all(isinstance(a, dict | list) or len(str(a)) <= _ANSWER_CHARS for a in answers)


def _is_row_number(table: Table, column: str) -> bool:
    return column in _ROW_NUMBERS and list(map(str, table.examples(column, 2))) in (["0"], ["0", "1"])


def _is_ragas_metric(table: Table, column: str) -> bool:
    # Ragas writes its own scores as decimals beside `user_input`. They are no person's labels.
    if has_word(column, PERSON_WORDS) or "userinput" not in map(name_key, table.columns):
        return False
    cells = table.examples(column, _EXAMPLES)
    return all("." in str(cell) and as_number(str(cell)) is not None for cell in cells)


def _is_named(column: str, judges: Sequence[str]) -> bool:
    is_final = _role(column, judges) is Role.FINAL
    is_stated = has_word(column, PERSON_WORDS | ANSWER_WORDS | MODEL_WORDS)
    return is_final or is_stated or _topic(column, judges) in judges


def _is_yes_or_no(table: Table, column: str) -> bool:
    # Most cells are enough, so that a stray "n/a" is asked about and does not hide the column.
    cells = [
        item for each in _answers(table, column) for item in (each if isinstance(each, list) else [each])
    ]
    if not all(isinstance(cell, Value) for cell in cells) or column in ("bookmarked", "public"):
        return False
    others = [cell for cell in cells if isinstance(cell, Value) and not is_pass_or_fail(cell)]
    return 2 * len(others) <= len(cells) > 0 and not any(re.fullmatch(r"[-\d.,]*\d", str(c)) for c in others)


def _agreeing(table: Table, columns: Sequence[str]) -> list[str]:
    """Return columns with a few answers on which another mostly agrees, as two raters' grades do."""
    rows = table.rows[:_EXAMPLES]
    cells = {
        column: ["" if is_blank(cell := row.get(column)) else spelling(str(cell)) for row in rows]
        for column in columns
    }
    few = [column for column in columns if 2 <= len(set(cells[column]) - {""}) <= MAX_INFERRED_GRADES]
    found: set[str] = set()
    for pair in combinations(few[:_EXAMPLES], 2):
        both = [a == b for a, b in zip(*(cells[column] for column in pair), strict=True) if a and b]
        if 3 * sum(both) >= len(both) > 0:
            found.update(pair)
    return [column for column in few if column in found]


def _role(column: str, judges: Sequence[str]) -> Role:
    # Only a name such as `final_label` or `consensus`, which says so itself, overrules the raters.
    if has_word(column, MODEL_WORDS | {"model"}) and not has_word(column, PERSON_WORDS):
        return Role.VERDICT
    words = set(words_of(leaf(column))) - set(words_of(_topic(column, judges)))
    is_final = words & FINAL_WORDS and words <= FINAL_WORDS | PERSON_WORDS | {"label", "labels"}
    return Role.FINAL if is_final and not has_word(column, {"answer", "response", "reply"}) else Role.LABEL


def _own_words(column: str) -> list[str]:
    return [w for w in words_of(leaf(column)) if w not in _NO_TOPIC and len(w) > 1 and not w.isdigit()]


def _has_own_name(column: str) -> bool:
    return any(word not in _NO_TOPIC and not word.isdigit() for word in words_of(leaf(column)))


def _is_criterion(word: str) -> bool:
    return word in _CRITERIA or (word not in _NO_RATER and bool(_CRITERION_ENDING.fullmatch(word)))


def _topic(column: str, judges: Sequence[str]) -> str:
    """Return the judge that a column's name speaks of. It is empty for `rater_2`, `old_judge` or `Alice`."""
    own = _own_words(column)
    keys = (name_key("".join(own)), name_key(column))
    same = [judge for judge in judges if name_key(judge) in keys]
    inside = [judge for judge in judges if words_of(judge) and set(words_of(judge)) <= set(own)]
    rest = [word for word in own if not inside or word not in words_of(inside[0])]
    if same or (inside and not any(map(_is_criterion, rest))):
        return (same or inside)[0]
    return "_".join(own) if any(map(_is_criterion, own)) or column.rstrip().endswith("?") else ""


def _topics(columns: Sequence[str], judges: Sequence[str]) -> dict[str, str]:
    # Columns that name no question are one judge's raters, as are `helpful_ana` and `helpful_ben`.
    topics = {column: _topic(column, judges) for column in columns}
    shared = Counter(word for column in columns for word in set(_own_words(column)))
    for column in columns:
        own = _own_words(column)
        common = [word for word in own if shared[word] > 1]
        common = list(filter(_is_criterion, common)) or common
        if topics[column] in judges or not common:
            continue
        is_raters_name = not any(_is_criterion(word) for word in own if word not in common)
        if is_raters_name and (topics[column] or has_word(column, PERSON_WORDS)):
            topics[column] = "_".join(common)
    # Among names of questions, a word that we do not know is one more.
    bare = [c for c in columns if _own_words(c) and not has_word(c, PERSON_WORDS)]
    unknown = [column for column in bare if not topics[column]]
    if len(unknown) <= len(bare) - len(unknown) or len(columns) == 1:
        topics |= {column: "_".join(_own_words(column)) for column in unknown}
    return topics
