"""Files with two replies a row, and any votes on them."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from alignment.domain.digest import digest
from alignment.domain.pairs import Preference
from alignment.domain.reader import marked, plain_text, reply_text
from alignment.errors import SamepageError
from alignment.files.reading import read_file
from alignment.files.spreadsheets import spreadsheet, unguarded
from alignment.files.table import FileRow, Table, is_blank, quoted_names, unpacked
from alignment.labeling.saving import checked_rater
from alignment.pairs.comparisons import PairComparison, PairSource, find_record, read_comparison
from alignment.pairs.matching_replies import Replies, Vote, without_telltale_fields
from alignment.pairs.win_rate import judges_preferences, replies_of, votes_of
from alignment.store.connection import Store
from alignment.store.traces import load_cases

FORMATS = ("csv", "xlsx", "jsonl")

_REPLIES = ("reply", "response", "answer", "output", "completion")
_USUAL = {
    "request": ("request", "inputs", "input", "prompt", "question", "query"),
    "first reply": (*(f"{word}_{end}" for word in _REPLIES for end in "a1"), "a"),
    "second reply": (*(f"{word}_{end}" for word in _REPLIES for end in "b2"), "b"),
    "vote": ("vote", "votes", "winner", "preference", "labels"),
    "rater": ("rater", "annotator", "judge"),
    "rationale": ("rationale", "reason"),
    "group": ("group",),
    "id": ("id",),
    "first name": ("name_a",),
    "second name": ("name_b",),
}
_SPELLINGS = {
    **{f"{word}a": Preference.FIRST for word in ("", "model_", *(f"{each}_" for each in _REPLIES))},
    **{f"{word}b": Preference.SECOND for word in ("", "model_", *(f"{each}_" for each in _REPLIES))},
    **dict.fromkeys(("tie", "tie_(bothbad)", "equal", "both", "neither"), Preference.NEITHER),
}
_VERDICT = "verdict: "


@dataclass(frozen=True)
class PairFile:
    """A file with two replies a row. Columns that are not named here are found by their usual names.

    Each of `verdicts` is a column with a judge's preference. `rater` signs votes whose row names nobody.
    """

    path: str | Path
    request: str | None = None
    replies: Sequence[str] = ()
    vote: str | None = None
    verdicts: Sequence[str] = ()
    rater: str | None = None


def from_file(file: PairFile) -> tuple[PairComparison, list[Replies]]:
    """Read the pairs. Rows that repeat a request and its replies add their votes to one pair."""
    if not (path := Path(file.path)).is_file():
        raise SamepageError(f"There is no file '{path}'.")
    table = read_file(path)
    columns = _columns(table, file)
    verdicts = [*file.verdicts, *(name for name in table.columns if name.startswith(_VERDICT))]
    # Our own CSV file guards cells that a spreadsheet would take for formulas.
    is_guarded = path.suffix.lower() == ".csv" and "first name" in columns

    def cell(row: FileRow, role: str) -> Any:
        value = row.get(columns[role]) if role in columns else None
        return None if is_blank(value) else unguarded(value) if is_guarded else value

    def sides(row: FileRow) -> tuple[str, str]:
        a, b = (str(cell(row, f"{n} name") or columns[f"{n} reply"]) for n in ("first", "second"))
        return a, b

    found: dict[str, Replies] = {}
    left_out: Counter[str] = Counter()
    for row in table.rows:
        request, first, second = (cell(row, role) for role in ("request", "first reply", "second reply"))
        if None in (request, first, second):
            left_out["the request or a reply is missing"] += 1
            continue
        if any(cell(row, f"{n} name") for n in ("first", "second")) and sides(row) != sides(table.rows[0]):
            raise SamepageError(
                f"{row.place} names other sides than the first row. A file compares two things, and reply a "
                "is always the same one's: the order in which experts see them is drawn later."
            )
        key = digest(cell(row, "id"), request, first, second)
        group = str(cell(row, "group") or digest(request))
        pair = found.get(key) or Replies(key, request, (first, second), group, given_id=str(cell(row, "id")))
        preferences = {
            name.removeprefix(_VERDICT): _preference(row.get(name), row, columns)
            for name in verdicts
            if not is_blank(row.get(name))
        }
        rater = cell(row, "rater") or file.rater
        votes = _votes(cell(row, "vote"), rater, str(cell(row, "rationale") or ""), row, columns)
        found[key] = replace(pair, votes=(*pair.votes, *votes), verdicts={**pair.verdicts, **preferences})
    if not found:
        raise SamepageError("No row has a request and two replies.")
    names, blinded = sides(table.rows[0]), without_telltale_fields([pair.replies for pair in found.values()])
    pairs = [replace(pair, replies=both) for pair, both in zip(found.values(), blinded, strict=True)]
    return PairComparison("", PairSource.FILE, names, names, left_out=dict(left_out)), pairs


def _columns(table: Table, file: PairFile) -> dict[str, str]:
    if len(set(file.replies)) not in (0, 2) or len(file.replies) not in (0, 2):
        raise SamepageError("Name two columns of replies, or none.")
    given = {"request": file.request, "vote": file.vote}
    given |= zip(("first reply", "second reply"), file.replies, strict=False)
    for name in filter(None, (*given.values(), *file.verdicts)):
        if name not in table.columns and all(row.get(name) is None for row in table.rows):
            raise SamepageError(f"The file has no column '{name}'. It has {quoted_names(table.columns)}.")
    spelled = {_spelled(name): name for row in table.rows for name in row.fields}
    columns = {
        role: found
        for role, usual in _USUAL.items()
        if (found := given.get(role) or next((spelled[each] for each in usual if each in spelled), None))
    }
    if missing := [role for role in ("request", "first reply", "second reply") if role not in columns]:
        raise SamepageError(
            f"Name the column of the {' and of the '.join(missing)}, with --request and --reply. "
            f"The file has {quoted_names(table.columns)}."
        )
    return columns


def _votes(cell: Any, rater: Any, rationale: str, row: FileRow, columns: dict[str, str]) -> Iterator[Vote]:
    """A cell holds one vote, or a list of records with a `rater` and a `value`."""
    given = unpacked(cell)
    for each in given if isinstance(given, list) else [] if cell is None else [cell]:
        fields = each if isinstance(each, dict) else {"value": each}
        if not (name := fields.get("rater") or rater):
            raise SamepageError(f"{row.place} has a vote but no rater. Add a rater column, or give --rater.")
        preference = _preference(fields.get("value", fields.get("vote")), row, columns)
        yield Vote(checked_rater(str(name)), preference, str(fields.get("rationale") or rationale))


def _preference(cell: Any, row: FileRow, columns: dict[str, str]) -> Preference:
    named = {
        _spelled(columns["first reply"]): Preference.FIRST,
        _spelled(columns["second reply"]): Preference.SECOND,
    }
    if not (preference := (_SPELLINGS | named).get(_spelled(str(cell)))):
        raise SamepageError(f"{row.place}: {str(cell)[:60]!r} is no vote. Write a, b or tie.")
    return preference


def _spelled(text: str) -> str:
    return "_".join(text.casefold().split())


def export_pairs(store: Store, name: str, path: str | Path) -> int:
    """Write a .csv, .xlsx or .jsonl file with a row for each vote, or unanswered pair, and count them."""
    path = Path(path)
    if (extension := path.suffix.lower().removeprefix(".")) not in FORMATS:
        raise SamepageError(f"Name a file that ends in .{', .'.join(FORMATS)}, not '{path.name}'.")
    if not path.parent.is_dir():
        raise SamepageError(f"There is no folder '{path.parent}'.")
    rows = pair_rows(store.fresh(), name)
    path.write_bytes(rows_as(extension, rows))
    return len(rows)


def pair_rows(store: Store, name: str) -> list[dict[str, Any]]:
    """Return the rows of an export. Reply a is always the first side's, however it was shown."""
    comparison = read_comparison(store, find_record(store, name))
    votes, judged = votes_of(store, comparison), judges_preferences(store, comparison)
    cases = load_cases(store, [pair.trace_id for pair in comparison.pairs])
    rows = []
    for pair in (pair for pair in comparison.pairs if pair.trace_id in cases):
        case = cases[pair.trace_id]
        row = {"id": pair.trace_id, "group": pair.group, "request": case.inputs}
        row |= zip(("name_a", "name_b"), comparison.sides, strict=True)
        row |= zip(("reply_a", "reply_b"), replies_of(case, pair), strict=True)
        preferences = {_VERDICT + judge: found.get(pair.trace_id) for judge, found in judged.items()}
        for vote in votes.get(pair.trace_id, ()):
            own = {"rater": vote.rater, "vote": vote.preference, "rationale": vote.rationale or None}
            rows.append({**row, **own, **preferences})
        if pair.trace_id not in votes:
            rows.append({**row, "rater": None, "vote": None, "rationale": None, **preferences})
    return rows


def rows_as(extension: str, rows: Sequence[dict[str, Any]]) -> bytes:
    if extension == "jsonl":
        return "".join(f"{json.dumps(row)}\n" for row in rows).encode()
    texts = {"request": plain_text, "reply_a": reply_text, "reply_b": reply_text}

    def cell(title: str, value: Any) -> Any:
        return value and str(
            texts[title](value) if title in texts and not isinstance(value, str) else marked(value)
        )

    header = list(rows[0]) if rows else []
    return spreadsheet(extension, header, ([cell(title, row[title]) for title in header] for row in rows))
