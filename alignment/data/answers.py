"""How each spelling of a label or verdict in a file maps to its judge's scale."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from alignment.domain.label import is_human_feedback
from alignment.domain.records import HUMAN, Assessment
from alignment.domain.scale import MAX_VALUES, Kind, Scale, Value, as_number, spelling
from alignment.domain.verdict import verdict_assessments
from alignment.errors import SamepageError
from alignment.files.answers import is_pass_or_fail, typed
from alignment.files.entries import FileEntry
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
    """`value` is None where the answer is left out, or has a `problem`. `place` is its first row."""

    written: str
    count: int
    place: str
    value: Value | None
    problem: str | None = None


@dataclass(frozen=True)
class ImportedAnswers:
    """`is_settled` is false where the scale follows from the answers. It is None if they make none."""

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
    counts: defaultdict[str, Counter[str]] = defaultdict(Counter)
    places: dict[tuple[str, str], str] = {}
    by_people: set[tuple[str, str]] = set()
    for entry in entries:
        for place, assessment in entry.answers:
            if not assessment.is_expectation:
                counts[assessment.name][_written(assessment)] += 1
                places.setdefault((assessment.name, _written(assessment)), place)
                if assessment.source_type == HUMAN:
                    by_people.add((assessment.name, _written(assessment)))
    chosen = {(judge, spelling(written)): value for (judge, written), value in respellings.items()}
    found = {}
    for judge, spelled in counts.items():
        tidied, problems = {}, {}
        for written, _ in spelled.most_common():
            answer = chosen.get((judge, spelling(written)), chosen.get((None, spelling(written)), written))
            try:
                tidied[written] = typed(answer)
            except SamepageError as error:
                problems[written] = str(error)
        given = {written: value for written, value in tidied.items() if value != ""}
        if settled := settled_scale(store, judge):
            values = {written: settled.read(value) for written, value in given.items()}
            off = (written for written, value in values.items() if value is None)
            problems |= dict.fromkeys(off, f"is not on its scale, which takes {settled.allowed}")
            scale: Scale | None = settled
        else:
            earlier = _answers_so_far(store, judge)
            scale, values = _inferred(given, earlier)
            meant = {spelling(value) for value in (*chosen.values(), *earlier)}
            failed = (w for w in given if spelling(w) in _FAILED_CALL and (judge, w) not in by_people)
            doubts = dict.fromkeys(failed, "seems to be a judge's failure to answer") | _doubtful(
                given, earlier
            )
            problems |= {w: why for w, why in doubts.items() if spelling(given[w]) not in meant}
        spellings = {
            written: Spelling(
                written, count, places[judge, written], values.get(written), problems.get(written)
            )
            for written, count in spelled.items()
        }
        found[judge] = ImportedAnswers(judge, scale, settled is not None, spellings)
    return found


def _inferred(given: dict[str, Value], earlier: list[Value]) -> tuple[Scale | None, dict[str, Value | None]]:
    """One value for each answer, spelled as the experiment already has it, else as the file mostly does."""
    answers = [*earlier, *given.values()]
    scale = Scale.infer(answers)
    # 1 and 0 stay numbers, since a later file may bring a 2.
    is_worded = scale and scale.kind in (Kind.PASS_FAIL, Kind.CATEGORIES)
    if scale and is_worded and {type(answer) for answer in answers} not in ({int}, {bool}):
        return scale, {written: scale.read(value) for written, value in given.items()}
    usual = {spelling(answer): answer for answer in reversed(answers)}
    return scale, {written: usual[spelling(value)] for written, value in given.items()}


def _doubtful(given: dict[str, Value], earlier: list[Value]) -> dict[str, str]:
    """One "n/a" would cost grades their order, or make yes and no categories, of which none fails."""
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
