"""What an evaluation will do, checked before anything is spent."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mlflow.entities import Trace, TraceState

from alignment.domain.case import Case, Part, step_part
from alignment.domain.dataset import Dataset, Example, named_inputs
from alignment.domain.reader import holds_history
from alignment.domain.records import TraceInfo
from alignment.errors import SamepageError
from alignment.evaluation.checks import EvaluationCheck, read_check
from alignment.evaluation.datasets import load_dataset
from alignment.evaluation.ideal_replies import unread_ideal_replies
from alignment.evaluation.own_scorers import check_model_uri, check_scorer
from alignment.evaluation.resuming import kept_answers, unfinished_run
from alignment.files.dataset import read_dataset
from alignment.judges.models import require_key
from alignment.judging.judges import JudgeState, find_judge
from alignment.judging.scorers import record_of
from alignment.stats.wording import counted
from alignment.store.cases import case_of
from alignment.store.connection import Store
from alignment.store.traces import list_turns, load_traces, search, trace_info_of
from alignment.user_app.apps import App, open_app, short_name

if TYPE_CHECKING:
    from mlflow.genai.scorers import Scorer

MAX_RECORDS = 20_000
_NAMED = 5
OF_THE_RECORD = frozenset({Part.EXPECTATIONS, Part.REFERENCE, Part.RULES})


@dataclass(frozen=True)
class Traces:
    """The `newest` finished traces that match an MLflow `filter`."""

    newest: int = 100
    filter: str = ""


@dataclass(frozen=True)
class EvaluationPlan:
    """With no `app`, answers are scored as they are. `traces` then hold them, or the records' sources.

    `dataset` has no name where it was made from traces. `notes` say what will be left out.
    By a record's key, `kept` has the app's answers from an unfinished run, and `unfit` those that it refuses.
    """

    dataset: Dataset
    traces: dict[str, Trace]
    app: App | None
    judges: tuple[JudgeState, ...]
    checks: tuple[EvaluationCheck, ...]
    scorers: tuple["Scorer", ...]
    notes: tuple[str, ...] = ()
    kept: dict[str, Trace] = field(default_factory=dict)
    unfit: frozenset[str] = frozenset()

    @property
    def title(self) -> str:
        return short_name(self.app.name) if self.app else "stored answers"

    @property
    def summary(self) -> str:
        n = len(self.dataset.records)
        first = f"Calls {self.app.name} on" if self.app else "Scores the stored answers of"
        asked = f", then asks for up to {counted(n * len(self.judges), 'verdict')}" * bool(self.judges)
        kept = f" It reuses {counted(len(self.kept), 'answer')} from the run that did not finish."
        return f"{first} {counted(n - len(self.kept), 'record')}{asked}.{kept * bool(self.kept)}"

    def case_of(self, record: Example) -> Case:
        """The stored answer, with the steps that led to it where its trace is still there."""
        if (trace := self.traces.get(record.trace_id or "")) and _holds(case := case_of(trace), record):
            return replace(case, expectations=record.expectations)
        return Case("", record.inputs, record.outputs, expectations=record.expectations)

    def source_of(self, record: Example) -> TraceInfo | None:
        """Returns the trace that holds the record's stored answer, if it is still there."""
        trace = self.traces.get(record.trace_id or "")
        return trace_info_of(trace.info) if trace and _holds(case_of(trace), record) else None


def is_lone_chat(case: Case, source: TraceInfo | None) -> bool:
    """Whether a record that comes from no stored conversation holds one, as earlier messages or a history."""
    return not (source and source.conversation) and holds_history(case)


def _holds(case: Case, record: Example) -> bool:
    return case.outputs == record.outputs and named_inputs(case.inputs) == record.inputs


def plan_evaluation(
    store: Store,
    data: str | Path | Traces,
    *,
    app: str | Callable[..., Any] | None = None,
    stored: bool = False,
    judges: Sequence[str] = (),
    checks: Sequence[str] = (),
    scorers: Sequence["Scorer"] = (),
    resume: bool | None = None,
) -> EvaluationPlan:
    """Checks an evaluation, and calls neither a model nor the app.

    `data` is a dataset's name, the `Path` of its file, or `Traces`. `resume` reuses the app's answers from
    its last run on this data, if that did not finish. By default, only if the app is known to be the same.
    """
    if stored == (app is not None):
        raise SamepageError("Choose one: run the app again (--app), or score the stored answers (--stored).")
    store = store.fresh()
    found = tuple(_judge(store, name) for name in judges)
    ready = tuple(map(read_check, checks))
    names = Counter([c.name for c in ready] + [s.name for s in scorers] + [j.name for j in found])
    if not names:
        raise SamepageError("Choose at least one check, judge or scorer.")
    if twice := [name for name, count in names.items() if count > 1]:
        raise SamepageError(f"Two scorers are called '{twice[0]}'. A run takes each name once.")
    for scorer in scorers:
        check_scorer(scorer)
    own_whole = [each.name for each in scorers if each.is_session_level_scorer]
    whole = [each.name for each in found if Part.CONVERSATION in each.reads]
    if (whole and not stored) or (own_whole and not (stored and isinstance(data, Traces))):
        raise SamepageError(
            f"'{(own_whole or whole)[0]}' reads whole conversations, so it needs the stored answers"
            f"{' of traces (--traces N --stored)' if own_whole else ' (--stored)'}. "
            "Running the app again gives one reply to each record."
        )
    opened = None if app is None else open_app(app)
    dataset, traces = (
        _from_traces(store, data, stored, bool(own_whole))
        if isinstance(data, Traces)
        else _named(store, data, stored)
    )
    if not 0 < len(dataset.records) <= MAX_RECORDS:
        raise SamepageError(
            f"An evaluation takes 1 to {MAX_RECORDS:,} records, not {len(dataset.records):,}."
        )
    plan = EvaluationPlan(dataset, traces, opened, found, ready, tuple(scorers))
    if opened:
        plan = _with_app(store, plan, opened, resume)
    cases = [plan.case_of(record) for record in dataset.records]
    notes = [note for judge in found for note in unreadable(judge, cases, None if stored else OF_THE_RECORD)]
    notes += [note for name in whole for note in _outside_conversations(plan, name, cases)]
    notes += [note for name in own_whole for note in _outside_conversations(plan, name, [])]
    unread = "" if scorers else unread_ideal_replies(store, dataset.records, judges)
    for check in ready:
        if (stored or check.name == "facts") and all(check.test(c) is None for c in cases if not c.error):
            raise SamepageError(
                f"The check {check.name} applies to none of these records. Leave it out. {unread}".strip()
            )
    return replace(plan, notes=tuple(filter(None, (*plan.notes, *notes, unread))))


def _with_app(store: Store, plan: EvaluationPlan, app: App, resume: bool | None) -> EvaluationPlan:
    """A record that the app cannot be sent is an error, and is not left out, so that a gate sees it."""
    unfit = {}
    for record in plan.dataset.records:
        try:
            app.check(record.inputs)
        except SamepageError as error:
            unfit[record.key] = f"“{record.title}”", error
    notes = []
    if unfit:
        title, cause = next(iter(unfit.values()))
        if len(unfit) == len(plan.dataset.records):
            raise SamepageError(f"The app can take none of the records, such as {title}. {cause}")
        titles = ", ".join(title for title, _ in islice(unfit.values(), _NAMED)) + ", …" * (
            len(unfit) > _NAMED
        )
        notes.append(
            f"The app cannot take {counted(len(unfit), 'record')}, counted as errors: {titles}. {cause}"
        )
    kept = {}
    if resume is not False and (earlier := unfinished_run(store, plan.dataset.name, app)):
        if resume or earlier.is_same_app:
            kept = kept_answers(store, earlier, plan.dataset)
        else:
            notes.append(
                "This app's last run did not finish. If the app is unchanged, --resume reuses its answers."
            )
    return replace(plan, notes=tuple(notes), kept=kept, unfit=frozenset(unfit))


def _outside_conversations(plan: EvaluationPlan, name: str, cases: Sequence[Case]) -> list[str]:
    """`cases` follow the records, or are empty for a scorer that takes only stored sessions."""
    sources = list(map(plan.source_of, plan.dataset.records))
    inside = [source.conversation for source in sources if source and source.conversation]
    pairs = zip(cases, sources, strict=False)
    inside += [f"record {at}" for at, pair in enumerate(pairs) if is_lone_chat(*pair)]
    if not inside:
        raise SamepageError(
            f"'{name}' reads whole conversations, and none of {counted(len(sources), 'record')} "
            "comes from one. Choose traces that share a session id, or a dataset that was made from them."
            + " A record can also hold the earlier turns itself, as `messages`."
            * bool(cases)
        )
    outside = len(sources) - len(inside)
    return [
        f"'{name}' gives one verdict for each of {counted(len(set(inside)), 'conversation')}."
        + f" It does not count {counted(outside, 'record')} outside them." * bool(outside)
    ]


def unreadable(judge: JudgeState, cases: Sequence[Case], among: frozenset[Part] | None = None) -> list[str]:
    """Says how many cases lack a part that the judge reads, and refuses if they all do."""
    if Part.CONVERSATION in judge.reads:  # One turn does not tell what its conversation has.
        return []
    lacking = Counter(part for case in cases for part in record_of(case).lacks(judge.reads))
    notes = []
    for part, count in lacking.items():
        if among is None or part in among:
            if count == len(cases):
                raise SamepageError(
                    f"'{judge.name}' reads the {part}, which none of {counted(count, 'record')} has. "
                    "Add that, or leave the judge out."
                )
            fate = "are not counted" if part in OF_THE_RECORD else "count as errors"
            notes.append(f"'{judge.name}' reads the {part}. The {count:,} of {len(cases):,} without {fate}.")
    return notes


def _judge(store: Store, name: str) -> JudgeState:
    judge = find_judge(store, name)
    if step := step_part(judge.reads):
        raise SamepageError(
            f"'{judge.name}' gives a verdict on each {step}, and an evaluation needs one for each record. "
            "Run it with `samepage score --all`, or give `alignment.scorer` to `mlflow.genai.evaluate`."
        )
    check_model_uri(definition := judge.require_live().definition)
    require_key(definition)
    return judge


def _named(store: Store, data: str | Path, stored: bool) -> tuple[Dataset, dict[str, Trace]]:
    dataset = (
        read_dataset(data.name, data.read_bytes()) if isinstance(data, Path) else load_dataset(store, data)
    )
    if not stored:
        return dataset, {}
    if blank := [record for record in dataset.records if record.outputs is None]:
        raise SamepageError(
            f"{len(blank):,} of the {len(dataset.records):,} records have no stored answer, such as "
            f"“{blank[0].title}”. Run the app instead."
        )
    sources = load_traces(store, [record.trace_id for record in dataset.records if record.trace_id])
    return dataset, {trace.info.trace_id: trace for trace in sources}


def _from_traces(
    store: Store, choice: Traces, stored: bool, every_turn: bool
) -> tuple[Dataset, dict[str, Trace]]:
    """`every_turn` adds the rest of each conversation, since MLflow gives a scorer only the run's traces."""
    if not 0 < choice.newest <= MAX_RECORDS:
        raise SamepageError(f"Choose 1 to {MAX_RECORDS:,} traces.")
    listed = search(store, choice.filter or None, page_size=min(choice.newest, 500))
    ended = (trace_info_of(trace.info) for trace in listed if trace.info.state != TraceState.IN_PROGRESS)
    chosen = list(islice(ended, choice.newest))
    if every_turn:
        chosen += list_turns(store, {each.conversation for each in chosen if each.conversation})
    ids = list(dict.fromkeys(each.trace_id for each in chosen))
    traces = {trace.info.trace_id: trace for trace in load_traces(store, ids)}
    cases = [case for case in map(case_of, traces.values()) if case.inputs is not None]
    if not cases:
        raise SamepageError(
            f"No finished trace with a request{' matches the filter' if choice.filter else ' is here'}."
        )
    if stored:
        kept = (
            Example(named_inputs(c.inputs), c.expectations, c.outputs, trace_id=c.trace_id) for c in cases
        )
        return Dataset("", tuple(kept)), traces
    asked = {(record := Example(named_inputs(case.inputs))).key: record for case in cases}
    return Dataset("", tuple(asked[key] for key in sorted(asked))), {}
