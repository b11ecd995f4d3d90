"""Labelled tasks for benchmarks: a folder for each, with `task.json` and `rows.jsonl`."""

import argparse
import json
import random
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from alignment.domain.case import Case, Part, Passage
from alignment.domain.consensus import consensus
from alignment.domain.label import Label
from alignment.domain.scale import Scale, Value


@dataclass(frozen=True)
class Row:
    """`value` is the raters' consensus, None where they tie. `recorded` holds published judges' verdicts."""

    case: Case
    group: str
    labels: tuple[Label, ...]
    value: Value | None
    recorded: dict[str, Value | None]


@dataclass(frozen=True)
class Task:
    name: str
    question: str
    scale: Scale
    reads: frozenset[Part]
    rows: tuple[Row, ...]

    def sample(self, count: int) -> "Task":
        """A fixed random choice of rows that have a consensus. A larger one extends a smaller one."""
        rows = [row for row in self.rows if row.value is not None]
        random.Random(0).shuffle(rows)
        return replace(self, rows=tuple(rows[:count]))

    def as_pass_fail(self, question: str) -> "Task":
        """The same rows under a yes-or-no question: yes for every value that is not negative."""

        def outcome(value: Value | None) -> Value | None:
            return None if value is None else "no" if self.scale.is_negative(value) else "yes"

        rows = tuple(
            replace(
                row,
                labels=tuple(replace(label, value=outcome(label.value)) for label in row.labels),
                value=outcome(row.value),
                recorded={judge: outcome(value) for judge, value in row.recorded.items()},
            )
            for row in self.rows
        )
        return replace(self, question=question, scale=Scale.pass_fail(), rows=rows)

    def split(self, draw: int) -> tuple[list[Row], list[Row]]:
        """Teach rows in random order, and held-out rows: half of the groups each."""
        chance = random.Random(draw)
        groups = sorted({row.group for row in self.rows})
        taught = set(chance.sample(groups, len(groups) // 2))
        teach = [row for row in self.rows if row.group in taught]
        chance.shuffle(teach)
        return teach, [row for row in self.rows if row.group not in taught]


def add_tasks_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--tasks", type=Path, required=True, metavar="DIR", help="holds a folder for each task"
    )


def load_task(tasks: Path, name: str) -> Task:
    about = json.loads((tasks / name / "task.json").read_text(encoding="utf-8"))
    scale = _scale(about)
    with (tasks / name / "rows.jsonl").open(encoding="utf-8") as lines:
        rows = tuple(_row(json.loads(line), scale) for line in lines)
    reads = {Part.REQUEST, Part.REPLY}
    if all(row.case.passages is not None for row in rows):
        reads.add(Part.PASSAGES)
    if all(row.case.expectations for row in rows):
        reads.add(Part.EXPECTATIONS)
    return Task(name, about["question"], scale, frozenset(reads), rows)


def _scale(about: dict[str, Any]) -> Scale:
    values, passed = about["values"], about.get("pass_value")
    if about["kind"] == "ordinal":
        return Scale.grades(values, names=about.get("value_names", ()))
    negatives = [value for value in values if passed is not None and value != passed]
    return (
        Scale.pass_fail(passed, *negatives)
        if about["kind"] == "binary"
        else Scale.categories(values, negatives)
    )


def _row(row: dict[str, Any], scale: Scale) -> Row:
    passages = tuple(map(Passage, row["context"])) if "context" in row else None
    case = Case(row["id"], row["inputs"], row["outputs"], passages, expectations=row.get("expectations", {}))
    labels = tuple(
        Label(f"{row['id']}/{label['rater']}", row["id"], label["rater"], value, label.get("rationale") or "")
        for label in row["labels"]
        if (value := scale.read(label["value"])) is not None
    )
    recorded = {judge: scale.read(value) for judge, value in row.get("recorded_judges", {}).items()}
    return Row(case, row["group"], labels, consensus(labels, scale), recorded)
