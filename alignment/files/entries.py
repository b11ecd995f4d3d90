"""From rows to traces with their answers, by the uses of the columns. The store is not consulted."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from alignment.domain.case import Case, Passage, passage_of
from alignment.domain.digest import digest
from alignment.domain.label import ADJUDICATION, rater_key
from alignment.domain.provenance import ORIGIN, PICKED_ORIGINS
from alignment.domain.records import GROUP_TAG, HUMAN, LLM_JUDGE, RECORD_TAG, Assessment
from alignment.domain.verdict import TAUGHT
from alignment.errors import SamepageError
from alignment.files.json_records import is_messages, split_chat
from alignment.files.label_cells import answers_in, text_of
from alignment.files.roles import ANSWER_ROLES, Role, Use, name_key, tidy_name
from alignment.files.table import JSON, PICKED_ENDING, TAUGHT_ENDING, FileRow, Table, is_blank, leaf, unpacked

UNNAMED = "samepage.unnamed"  # A key of an assessment's metadata: its rater is only the name of its column.

MAX_NAME_CHARS = 250  # MLflow's limit for a rater, a tag's name and an expectation's.
MAX_TAG_CHARS = 8000

_EXPECTED_RESPONSE = ("expected", "expectation", "expectedoutput", "expectedanswer", "reference")
_TOTAL = re.compile(r"(grand )?totals?:?|sum|average|mean", re.IGNORECASE)


@dataclass(slots=True)
class FileEntry:
    """One trace of a file. `case.trace_id` is the id that the file gives it, if any.

    `key` tells it from every other trace, whichever file brings it. `answers` come from cells, as they are
    spelled there, each with its row's place. `assessments` come from an export, with their ids and history.
    """

    place: str
    case: Case
    key: str = ""
    tags: dict[str, str] = field(default_factory=dict)
    conversation: str | None = None
    answers: list[tuple[str, Assessment]] = field(default_factory=list)
    assessments: Sequence[Assessment] = ()
    time_ms: int | None = None
    spans: Sequence[Mapping[str, Any]] = ()
    attachments: Mapping[str, bytes] = field(default_factory=dict)
    drafts: int = 0
    failure_modes: Mapping[str, Sequence[str]] = field(default_factory=dict)

    @property
    def has_content(self) -> bool:
        return not (is_blank(self.case.inputs) and is_blank(self.case.outputs))


def read_entries(table: Table, uses: Sequence[Use], rater: str | None) -> tuple[list[FileEntry], int]:
    """Return the traces, and how many rows hold none.

    Rows with the same content are separate traces, unless they are different raters' rows about one.
    """
    reader = _RowReader(table, uses, rater)
    entries, empty = [], 0
    alike: defaultdict[str, list[FileEntry]] = defaultdict(list)
    times_rated: Counter[tuple[str, str]] = Counter()
    for row in table.rows:
        entry = reader.entry(row)
        is_total = row is table.rows[-1] and _is_total(row, entry)
        if is_total or not (entry.has_content or entry.case.trace_id):
            if entry.answers and not is_total:
                raise SamepageError(f"{row.place} has a label, but no request or reply that it belongs to.")
            empty += 1
            continue
        same = entry.case.trace_id or _identity(entry)
        if entry.case.trace_id:
            turn = 0
        elif by := reader.rater_of(row):
            # A rater's first row about this content is its first trace, their second row its second.
            turn = times_rated[same, by]
            times_rated[same, by] += 1
        else:
            turn = len(alike[same])
        if turn < len(alike[same]):
            _merge(alike[same][turn], entry)
        else:
            entry.key = digest(same, turn)
            alike[same].append(entry)
            entries.append(entry)
    for entry in entries:
        _drop_repeats(entry)
    return entries, empty


def content_key(value: Any) -> Any:
    """Return the value without what saving changes: spacing, types, and the name of a lone field."""
    value = unpacked(value, (JSON.decode,))  # Stored traces are found by this, so it must read no more.
    if isinstance(value, dict):
        fields = {name_key(name): content_key(item) for name, item in value.items() if not is_blank(item)}
        return next(iter(fields.values()), "") if len(fields) < 2 else fields
    if isinstance(value, list):
        return [content_key(item) for item in value]
    text = " ".join(unicodedata.normalize("NFC", text_of(value)).split())
    return text.lower() if text.lower() in ("true", "false") else text


def author_of(assessment: Assessment) -> tuple[str, str, str, bool, bool]:
    """Return who answered what, and in which role. Assessments that are alike in this replace each other."""
    rater, is_final = rater_key(assessment.source_id), ADJUDICATION in assessment.metadata
    return assessment.name, assessment.source_type, rater, is_final, assessment.is_expectation


def _identity(entry: FileEntry) -> str:
    """Return the digest by which stored traces are found again. Its recipe must never change."""
    case = entry.case
    passages = [passage.text for passage in case.passages or ()]
    parts = (case.inputs, case.outputs, passages, entry.tags.get(RECORD_TAG), entry.conversation)
    return digest(*map(content_key, parts))


def _is_total(row: FileRow, entry: FileEntry) -> bool:
    first = next((text_of(value) for value in row.fields.values() if not is_blank(value)), "")
    return bool(_TOTAL.fullmatch(first)) and is_blank(entry.case.outputs)


def _merge(first: FileEntry, later: FileEntry) -> None:
    parts = (first.case.inputs, first.case.outputs), (later.case.inputs, later.case.outputs)
    if first.case.trace_id and later.has_content and content_key([*parts[0]]) != content_key([*parts[1]]):
        raise SamepageError(f"{later.place} has the trace id of {first.place.lower()}, but other text.")
    first.answers += later.answers
    first.drafts += later.drafts
    first.tags = later.tags | first.tags


def _drop_repeats(entry: FileEntry) -> None:
    """Keep one of each answer that several raters' rows repeat, and refuse one that they contradict."""
    firsts: dict[object, tuple[str, Assessment]] = {}
    for place, assessment in entry.answers:
        first_place, first = firsts.setdefault(author_of(assessment), (place, assessment))
        if (
            first is not assessment
            and len({str(content_key(a.value)).lower() for a in (first, assessment)}) > 1
        ):
            where = "" if place == first_place else f" in {first_place.lower()}"
            raise SamepageError(
                f"{place} gives {str(assessment.value)[:60]!r} for '{assessment.name}' "
                f"from {assessment.source_id}, "
                f"who gave {str(first.value)[:60]!r} for the same trace{where}. Keep one of them."
            )
    entry.answers = list(firsts.values())


class _RowReader:
    def __init__(self, table: Table, uses: Sequence[Use], rater: str | None) -> None:
        self.signatures = table.signatures
        self.columns = {role: [use.column for use in uses if use.role is role] for role in Role}
        self.answers = [use for use in uses if use.role in ANSWER_ROLES]
        self.rationales = {use.of: use.column for use in uses if use.role is Role.RATIONALE}
        self.rater = rater
        self.label_columns = Counter(use.of for use in uses if use.role is Role.LABEL)
        # Columns keep their short names unless two would share one.
        short = Counter(tidy_name(leaf(use.column)) for use in set(uses) if use.role is not Role.OUTPUT)
        names = {use.column: tidy_name(leaf(use.column)) for use in uses}
        self.names = {c: name if short[name] < 2 else c for c, name in names.items()}
        self.names |= {column: signature.name for column, signature in table.signatures.items()}

    def entry(self, row: FileRow) -> FileEntry:
        inputs, outputs = self._exchange(row)
        case = Case(self._text(row, Role.TRACE_ID), inputs, outputs, self._passages(row))
        given = [each for use in self.answers for each in self._answers(row, use)]
        answers = [*self._expectations(row), *(each for each in given if each.valid)]
        tags, conversation = self._tags(row), self._text(row, Role.CONVERSATION)
        signed = (part for each in answers for part in (each.name, each.source_id))
        for name in (conversation, *tags, *signed):
            if len(name) > MAX_NAME_CHARS:
                raise SamepageError(
                    f"{row.place} has a name or id of more than {MAX_NAME_CHARS} characters: {name[:60]!r}…"
                )
        placed, drafts = [(row.place, each) for each in answers], sum(not each.valid for each in given)
        return FileEntry(row.place, case, "", tags, conversation or None, placed, drafts=drafts)

    def rater_of(self, row: FileRow) -> str:
        """Return the key of the row's rater. It is empty unless the row is one rater's."""
        named = self._cell(row, Role.RATER)
        return "" if isinstance(unpacked(named), list) else rater_key(text_of(named))

    def _cell(self, row: FileRow, role: Role) -> Any:
        return row.get(self.columns[role][0]) if self.columns[role] else None

    def _text(self, row: FileRow, role: Role) -> str:
        text = text_of(self._cell(row, role))
        return text.removesuffix(".0") if re.fullmatch(r"\d+\.0", text) else text  # As pandas writes ids.

    def _exchange(self, row: FileRow) -> tuple[Any, Any]:
        inputs: dict[str, Any] = {}
        outputs = self._cell(row, Role.OUTPUT)
        for column in self.columns[Role.INPUT]:
            value = row.get(column)
            inner = unpacked(value)
            if is_messages(inner):
                if self.columns[Role.OUTPUT] in ([], [column]):
                    inner, outputs = split_chat(inner)
                inputs["messages" if len(self.columns[Role.INPUT]) == 1 else self.names[column]] = inner
            elif self._is_all_inputs(column, value, inner):
                inputs = inner
            elif not is_blank(value):
                inputs[self.names[column]] = value
        return inputs or None, outputs

    def _is_all_inputs(self, column: str, value: Any, inner: Any) -> bool:
        # A question that happens to be JSON is still the text that the user sent.
        is_record = isinstance(inner, dict) and (inner is value or name_key(column) == "inputs")
        return is_record and len(self.columns[Role.INPUT]) == 1

    def _passages(self, row: FileRow) -> tuple[Passage, ...] | None:
        cells = [cell for column in self.columns[Role.CONTEXT] if (cell := row.get(column)) is not None]
        found: list[Any] = []
        for cell in cells:
            inner = unpacked(cell)
            is_list = isinstance(inner, list) and all(isinstance(item, str | dict) for item in inner)
            found += inner if is_list else [cell]
        return tuple(passage_of(item) for item in found if not is_blank(item)) if cells else None

    def _expectations(self, row: FileRow) -> Iterator[Assessment]:
        for column in self.columns[Role.EXPECTATION]:
            value, key = row.get(column), name_key(leaf(column))
            inner = unpacked(value)
            if key == "expectations" and isinstance(inner, dict):
                found = inner
            elif key in _EXPECTED_RESPONSE and len(self.columns[Role.EXPECTATION]) == 1:
                found = {"expected_response": value}  # The name that MLflow's own judges read.
            else:
                found = {self.names[column]: inner if key.endswith("s") else value}
            for name, item in found.items():
                if not is_blank(item):
                    yield Assessment("", name, item, HUMAN, "import", is_expectation=True)

    def _answers(self, row: FileRow, use: Use) -> Iterator[Assessment]:
        """Yield the answers in one cell. One that its rater did not submit is not `valid`."""
        signature = self.signatures.get(use.column)
        is_alone = use.role is Role.LABEL and self.label_columns[use.of] == 1
        is_raters = is_alone or (use.role is Role.FINAL and not self.label_columns[use.of])
        unnamed = (is_raters and self.rater) or self.names[use.column]
        rationales = row.get(self.rationales[use.column]) if use.column in self.rationales else None
        source = LLM_JUDGE if use.role is Role.VERDICT else HUMAN
        metadata = dict(signature.metadata) if signature else {}
        if use.role is Role.FINAL:
            metadata[ADJUDICATION] = "true"
        if signature and text_of(row.get(use.column + TAUGHT_ENDING)).lower() in ("true", "1"):
            metadata[TAUGHT] = "true"
        origin = text_of(row.get(use.of + PICKED_ENDING)) if signature and source == HUMAN else ""
        if origin in PICKED_ORIGINS:
            metadata[ORIGIN] = origin
        try:
            raters = self._cell(row, Role.RATER) if is_alone else None
            answers = list(answers_in(row.get(use.column), raters, rationales))
        except SamepageError as error:
            raise SamepageError(f"{row.place}, column '{use.column}', holds {error}.") from error
        for each in answers:
            by = each.rater or (f"{unnamed}_{each.number}" if each.number else unnamed)
            is_unnamed = is_alone and not (each.rater or self.rater or signature)
            marks = {**metadata, UNNAMED: "true"} if is_unnamed else metadata
            yield Assessment(
                "", use.of, each.value, source, by, each.rationale, metadata=marks, valid=each.is_submitted
            )

    def _tags(self, row: FileRow) -> dict[str, str]:
        tags: dict[str, str] = {}
        for column in self.columns[Role.TAG]:
            value = unpacked(row.get(column))
            if isinstance(value, dict):
                tags |= {tidy_name(name): text_of(item) for name, item in value.items()}
            else:
                tags[self.names[column]] = text_of(value)
        tags = {name: text for name, text in tags.items() if not name.startswith(("mlflow.", "samepage."))}
        tags |= {GROUP_TAG: self._text(row, Role.GROUP), RECORD_TAG: self._text(row, Role.ID)}
        if long := [name for name, text in tags.items() if len(text) > MAX_TAG_CHARS]:
            raise SamepageError(
                f"{row.place} has more than {MAX_TAG_CHARS:,} characters for the tag '{long[0]}'."
            )
        return {name: text for name, text in tags.items() if text}
