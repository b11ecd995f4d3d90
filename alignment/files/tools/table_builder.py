"""What the readers of all tools' exports share."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from alignment.domain.scale import MAX_VALUES, as_number
from alignment.errors import SamepageError
from alignment.files.roles import Role, Use
from alignment.files.table import FileRow, Signature, Table, is_blank

# Why answers are left out. Each follows a count and "answers".
OF_A_STEP = "about one step of a trace"
OF_A_PART = "about a part of the text"
FREE_TEXT = "in free text"
NOT_SUBMITTED = "not submitted"
NO_TRACE = "about a trace that is not in the file"

_COLUMNS = {Role.LABEL: "annotations", Role.VERDICT: "predictions"}
_ANSWER_CHARS = 250


class TableBuilder:
    """The rows that a tool's export becomes, the uses that it states, and what it leaves out."""

    def __init__(self, source: Table) -> None:
        self.source, self.place = source, source.rows[0].place
        self.rows: list[FileRow] = []
        self.left_out: Counter[str] = Counter()
        self.cautions: set[str] = set()
        self.signatures: dict[str, Signature] = {}
        self._uses: dict[Use, None] = {}
        self._values: defaultdict[Use, set[str]] = defaultdict(set)

    def records(self) -> Iterator[dict[str, Any]]:
        """Yield a copy of each source row's fields, and keep its `place` for messages."""
        for row in self.source.rows:
            self.place = row.place
            yield dict(row.fields)

    def add_row(self, fields: dict[str, Any]) -> None:
        self.rows.append(FileRow(self.place, fields))

    def declare(self, use: Use, *values: Any) -> None:
        """State a column's use. Its `values` show whether it holds answers or free text."""
        self._uses[use] = None
        texts = (value for value in values if isinstance(value, str) and as_number(value) is None)
        self._values[use].update(text.strip().casefold() for text in texts)

    def add_answer(self, role: Role, name: object, rater: object, value: Any, rationale: Any = None) -> None:
        """Put an answer in the newest row, in the column `annotations.NAME` or `predictions.NAME`."""
        if not is_blank(value):
            answers = self.rows[-1].fields.setdefault(_COLUMNS[role], {}).setdefault(str(name), [])
            answers.append({"rater": rater, "value": value, "rationale": rationale})
            self.declare(Use(f"{_COLUMNS[role]}.{name}", role, str(name)), value)

    def table(self) -> Table:
        """Return the table. A column of free text loses its stated use, and so counts as left out."""
        if not self.rows:
            raise SamepageError("The file has no rows of data.")
        free = {
            use
            for use, texts in self._values.items()
            if len(texts) > MAX_VALUES or any(len(text) > _ANSWER_CHARS for text in texts)
        }
        return replace(
            self.source,
            rows=self.rows,
            declared=tuple(use for use in self._uses if use not in free),
            signatures=self.signatures,
            left_out=+self.left_out,
            cautions=tuple(sorted(self.cautions)),
        )
