"""How each spelling of a label or verdict in a file maps to its judge's scale."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from alignment.domain.label import is_human_feedback
from alignment.domain.records import HUMAN, Assessment
from alignment.domain.scale import MAX_VALUES, Kind, Scale, Value, as_number, spelling
from alignment.domain.verdict import verdict_assessments
from alignment.errors import SamepageError
from alignment.files.entries import FileEntry
from alignment.files.label_cells import is_pass_or_fail, typed
from alignment.judging.judges import settled_scale
from alignment.store import index
from alignment.store.connection import Store

# Keyed by a judge's name, or None for every judge, and a spelling. A blank text leaves the answer out.
Respellings = Mapping[tuple[str | None, str], Value]

_IN_BETWEEN = {"partly", "partial", "partially", "somewhat", "mostly"}
_NO_ANSWER = {"n/a", "n.a.", "nan", "null", "?", "??", "???", "tbd", "skip", "skipped"}
_FAILED_CALL = {"error", "timeout", "timed out", "parse error", "exception"}


@dataclass(frozen=True)
class Spelling:
    """One way in which a file writes an answer, first at `place`. With no `value` it is not imported."""

    written: str
    count: int
    place: str
    value: Value | None
    problem: str | None = None


@dataclass(frozen=True)
class ImportedAnswers:
    """One judge's answers in a file. Unless it `is_settled`, the `scale` follows from them, or is None."""

    judge: str
    scale: Scale | None
    is_settled: bool
    spellings: dict[str, Spelling]

    def value_of(self, assessment: Assessment) -> Value | None:
        return self.spellings[_written(assessment)].value

    @property
    def problem(self) -> str | None:
        if wrong := next((each for each in self.spellings.values() if each.problem), None):
            return f"{wrong.place}: {wrong.written[:60]!r} for '{self.judge}' {wrong.problem}."
        values = {each.value for each in self.spellings.values()}
        if self.scale is None and len(values) > MAX_VALUES:
            return f"'{self.judge}' has {len(values):,} different answers, too many for a scale."
        return None


def read_answers(
    store: Store, entries: Iterable[FileEntry], respellings: Respellings
) -> dict[str, ImportedAnswers]:
    """Return, by judge, how each answer in the entries' cells is read."""
    by_judge = defaultdict(list)
    for entry in entries:
        for place, assessment in entry.answers:
            if not assessment.is_expectation:
                by_judge[assessment.name].append((place, assessment))
    return {judge: _read_spellings(store, judge, cells, respellings) for judge, cells in by_judge.items()}


def _read_spellings(
    store: Store, judge: str, cells: Sequence[tuple[str, Assessment]], respellings: Respellings
) -> ImportedAnswers:
    counts = Counter(_written(assessment) for _, assessment in cells)
    chosen = {(name, spelling(written)): value for (name, written), value in respellings.items()}
    given, problems = {}, {}
    for written, _ in counts.most_common():
        answer = chosen.get((judge, spelling(written)), chosen.get((None, spelling(written)), written))
        try:
            if (value := typed(answer)) != "":
                given[written] = value
        except SamepageError as error:
            problems[written] = str(error)
    scale = settled = settled_scale(store, judge)
    if settled:
        values = {written: settled.read(value) for written, value in given.items()}
        off = (written for written, value in values.items() if value is None)
        problems |= dict.fromkeys(off, f"is not on its scale, which takes {settled.allowed}")
    else:
        earlier = _answers_so_far(store, judge)
        scale, values = _inferred(given, earlier)
        by_people = {_written(assessment) for _, assessment in cells if assessment.source_type == HUMAN}
        failed = (each for each in given if spelling(each) in _FAILED_CALL and each not in by_people)
        doubts = dict.fromkeys(failed, "seems to be a judge's failure to answer") | _doubtful(given, earlier)
        meant = {spelling(value) for value in (*chosen.values(), *earlier)}
        problems |= {written: why for written, why in doubts.items() if spelling(given[written]) not in meant}
    places = {_written(assessment): place for place, assessment in reversed(cells)}
    spellings = {
        written: Spelling(written, count, places[written], values.get(written), problems.get(written))
        for written, count in counts.items()
    }
    return ImportedAnswers(judge, scale, settled is not None, spellings)


def _inferred(given: dict[str, Value], earlier: list[Value]) -> tuple[Scale | None, dict[str, Value | None]]:
    """Return the scale and each answer's value, spelled as in the experiment, else as most in the file."""
    answers = [*earlier, *given.values()]
    scale = Scale.infer(answers)
    # 1 and 0 stay numbers, since a later file may bring a 2.
    is_worded = scale and scale.kind in (Kind.PASS_FAIL, Kind.CATEGORIES)
    if scale and is_worded and {type(answer) for answer in answers} not in ({int}, {bool}):
        return scale, {written: scale.read(value) for written, value in given.items()}
    usual = {spelling(answer): answer for answer in reversed(answers)}
    return scale, {written: usual[spelling(value)] for written, value in given.items()}


def _doubtful(given: dict[str, Value], earlier: list[Value]) -> dict[str, str]:
    """Return the answers that would spoil the scale, with why: one "n/a" makes yes and no categories."""
    numbers = {answer for answer in (*earlier, *given.values()) if type(answer) in (int, float)}
    words = [
        written for written, value in given.items() if isinstance(value, str) and as_number(value) is None
    ]
    if numbers - {0, 1} and len(numbers) > len(set(map(spelling, words))):
        return dict.fromkeys(words, "is a word among numbers, and would turn them into categories")
    dashes = [] if "+" in given else [written for written in words if not str(given[written]).strip("-–—")]
    blanks = [written for written in words if spelling(given[written]) in _NO_ANSWER]
    answers = {spelling(answer) for answer in (*earlier, *given.values())}
    outcomes = set(filter(is_pass_or_fail, answers))
    # A lone "no" is a category like any other beside "minor" and "major".
    is_yes_or_no = len(outcomes) > 1 or (len(outcomes) == 1 and len(answers) == 2)
    neither = [w for w in words if is_yes_or_no and spelling(given[w]) not in outcomes | _IN_BETWEEN]
    found = dict.fromkeys(neither, "is neither yes nor no, and would turn both into categories")
    return found | dict.fromkeys([*dashes, *blanks], "could be an answer or a blank")


def _answers_so_far(store: Store, judge: str) -> list[Value]:
    return [
        assessment.value
        for trace in index.trace_infos(store, judge)
        for assessment in (*filter(is_human_feedback, trace.assessments), *verdict_assessments(trace, judge))
        if assessment.name == judge and isinstance(assessment.value, Value)
    ]


def _written(assessment: Assessment) -> str:
    return str(assessment.value).strip()
