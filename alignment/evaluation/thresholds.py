"""The gate's thresholds for a dataset: storing them, and refusing those that a scorer could never reach."""

import math
from collections.abc import Iterable
from contextlib import suppress

from alignment.domain.results import Column, ScorerKind, score_of
from alignment.domain.scale import Kind
from alignment.errors import SamepageError
from alignment.evaluation.checks import CHECKS
from alignment.evaluation.results import judge_column, load_evaluation
from alignment.files.thresholds import Thresholds, read_thresholds
from alignment.judging.judges import find_judge
from alignment.store import registry
from alignment.store.connection import Store
from alignment.store.dataset_settings import saved_thresholds, write_thresholds
from alignment.store.evaluations import evaluation_runs


def load_thresholds(store: Store, dataset: str) -> str:
    """Return the TOML text that is stored with the dataset."""
    if (text := saved_thresholds(store.fresh(), dataset)) is None:
        raise SamepageError(
            f"No thresholds are stored for {f'the dataset {dataset!r}' if dataset else 'runs on traces'}. "
            "Name a TOML file, or save some on the Gate tab of the Evaluate screen."
        )
    return text


def save_thresholds(store: Store, dataset: str, data: bytes) -> Thresholds:
    """Store a TOML file's thresholds with the dataset, in place of those that it had."""
    store, limits = store.fresh(), read_thresholds(data)
    check_limits(store, limits, _known_columns(store, dataset, {*limits.at_least, *limits.at_most}))
    write_thresholds(store, dataset, data.decode("utf-8-sig"))
    return limits


def check_limits(store: Store, limits: Thresholds, columns: Iterable[Column]) -> None:
    """Refuse a limit outside its scorer's range, which every run would meet or every run would miss."""
    for column in columns:
        for limit in [each[column.name] for each in (limits.at_least, limits.at_most) if column.name in each]:
            low, high = _range_of(store, column)
            if not low <= limit <= high:
                what = "a pass rate" if column.is_pass_fail else "a mean"
                hint = f" For {limit:g}%, write {limit / 100:g}." * (column.is_pass_fail and 1 < limit <= 100)
                raise SamepageError(
                    f"In the thresholds, {column.name} = {limit:g} is out of range: "
                    f"it is {what} between {low:g} and {high:g}.{hint}"
                )


def _range_of(store: Store, column: Column) -> tuple[float, float]:
    if column.is_pass_fail:
        return 0, 1
    with suppress(SamepageError):  # The judge was deleted since.
        judge = find_judge(store, column.name) if column.version else None
        if judge and judge.live and judge_column(judge).digest == column.digest:
            scale = judge.scale
            if scale.kind is Kind.GRADES and not scale.is_open:
                numbers = [score_of(value, scale).number or 0 for value in scale.values]
                return min(numbers), max(numbers)
            if scale.low is not None and scale.high is not None:
                return scale.low, scale.high
    return -math.inf, math.inf


def _known_columns(store: Store, dataset: str, names: set[str]) -> Iterable[Column]:
    """What the names mean in the dataset's newest run, else as judges, else as checks."""
    columns = {name: Column(name, ScorerKind.CHECK, "", True) for name in names & CHECKS.keys()}
    for name in names & registry.live_versions(store).keys():
        with suppress(SamepageError):  # A judge with free-text answers has no scale.
            columns[name] = judge_column(find_judge(store, name))
    if newest := next((run for run in evaluation_runs(store) if run.dataset == dataset), None):
        with suppress(SamepageError):  # A run of plain MLflow may hold no scores.
            columns |= {column.name: column for column in load_evaluation(store, newest.run_id).columns}
    return columns.values()
