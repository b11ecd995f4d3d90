"""What an evaluation will do, checked before anything is spent."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mlflow.entities import Trace, TraceState

from alignment.domain.case import Case, Part, step_part
from alignment.domain.dataset import Dataset, Example, named_inputs
from alignment.domain.digest import digest
from alignment.domain.reader import holds_history
from alignment.domain.records import TraceInfo, TraceRecord
from alignment.errors import SamepageError
from alignment.evaluation.checks import EvaluationCheck, read_check
from alignment.evaluation.datasets import load_dataset
from alignment.evaluation.ideal_replies import unread_ideal_replies
from alignment.evaluation.own_scorers import check_model_uri, check_scorer
from alignment.evaluation.resuming import kept_answers, unfinished_run
from alignment.evaluation.trace_loader import TraceLoader
from alignment.files.dataset import read_dataset
from alignment.judges.convert import definition_of
from alignment.judges.models import require_key
from alignment.judges.usage import NO_CAP, Cap
from alignment.judging.judges import JudgeOrName, JudgeState, find_judge
from alignment.judging.scorers import record_of
from alignment.stats.wording import counted
from alignment.store import registry
from alignment.store.connection import Store
from alignment.store.traces import list_turns, search, trace_info_of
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
    """An evaluation that is ready to run. With no `app`, answers are scored as they are.

    `dataset` has no name where it was made from traces. `notes` say what will be left out. By a record's key,
    `kept` has the traces of an unfinished run, `unfit` the records that the app refuses, and `sources` the
    trace that still holds the stored answer.
    """

    dataset: Dataset
    traces: TraceLoader
    app: App | None
    judges: tuple[JudgeState, ...]
    checks: tuple[EvaluationCheck, ...]
    scorers: tuple["Scorer", ...]
    cap: Cap
    notes: tuple[str, ...] = ()
    kept: dict[str, str] = field(default_factory=dict)
    unfit: frozenset[str] = frozenset()
    sources: dict[str, TraceInfo] = field(default_factory=dict)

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

    def stored_answers(self) -> Iterator[tuple[Example, Case, Trace | None]]:
        """Yield each record in any order, with its stored answer, and the trace that holds it if one does."""
        by_trace = defaultdict(list)
        for record in self.dataset.records:
            by_trace[None if self.app else record.trace_id].append(record)
        rest = []
        for trace, case in self.traces.load(list(filter(None, by_trace))):
            for record in by_trace.pop(case.trace_id):
                if not self.dataset.name or _holds(case, record):
                    yield record, replace(case, expectations=record.expectations), trace
                else:
                    rest.append(record)
        for record in chain(rest, *by_trace.values()):
            yield record, Case("", record.inputs, record.outputs, expectations=record.expectations), None


def is_lone_chat(case: Case, source: TraceInfo | None) -> bool:
    """Tell whether a record from no stored conversation holds one, as earlier messages or a history."""
    return not (source and source.conversation) and holds_history(case)


def _holds(case: Case, record: Example) -> bool:
    return case.outputs == record.outputs and named_inputs(case.inputs) == record.inputs


def plan_evaluation(
    store: Store,
    data: str | Path | Traces,
    *,
    app: str | Callable[..., Any] | None = None,
    stored: bool = False,
    judges: Sequence[JudgeOrName] = (),
    checks: Sequence[str] = (),
    scorers: Sequence["Scorer"] = (),
    resume: bool | None = None,
    cap: Cap = NO_CAP,
) -> EvaluationPlan:
    """Check an evaluation, and call neither a model nor the app.

    `data` is a dataset's name, the `Path` of its file, or `Traces`. `resume` reuses the app's answers from
    its last run on this data, if that did not finish. By default, only if the app is known to be the same.
    `cap` limits the judges' calls, and not the app's.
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
        # What `alignment.scorer` gives is code to MLflow, and has its judge's name.
        if cap != NO_CAP and (definition_of(scorer) or scorer.name in registry.live_versions(store)):
            raise SamepageError(
                f"MLflow runs the scorer '{scorer.name}' itself, so a cap could not hold. "
                "Give it as a registered judge, or leave the cap out."
            )
    cap.require_prices(judge.require_live().definition.model for judge in found)
    own_whole = [each.name for each in scorers if each.is_session_level_scorer]
    whole = [each.name for each in found if Part.CONVERSATION in each.reads]
    if (whole and not stored) or (own_whole and not (stored and isinstance(data, Traces))):
        raise SamepageError(
            f"'{(own_whole or whole)[0]}' reads whole conversations, so it needs the stored answers"
            f"{' of traces (--traces N --stored)' if own_whole else ' (--stored)'}. "
            "Running the app again gives one reply to each record."
        )
    opened = None if app is None else open_app(app)
    traces = TraceLoader(store)
    if isinstance(data, Traces):
        dataset = _from_traces(store, traces, data, stored, bool(own_whole))
    else:
        dataset = _named(store, data, stored)
    if not 0 < len(dataset.records) <= MAX_RECORDS:
        raise SamepageError(
            f"An evaluation takes 1 to {MAX_RECORDS:,} records, not {len(dataset.records):,}."
        )
    plan = EvaluationPlan(dataset, traces, opened, found, ready, tuple(scorers), cap)
    return _with_sources(store, _with_app(store, plan, opened, resume) if opened else plan)


def _with_sources(store: Store, plan: EvaluationPlan) -> EvaluationPlan:
    """Go through the stored answers once, for what each scorer will have to leave out."""
    units, sources, lone_chats = [], {}, 0
    idle = [check for check in plan.checks if not plan.app or check.name == "facts"]
    for record, case, trace in plan.stored_answers():
        if trace:
            sources[record.key] = trace_info_of(trace.info)
        if plan.judges:
            units.append(record_of(case))
            lone_chats += is_lone_chat(case, sources.get(record.key))
        idle = [check for check in idle if case.error or check.test(case) is None]
    plan, among = replace(plan, sources=sources), OF_THE_RECORD if plan.app else None
    notes = [note for judge in plan.judges for note in unreadable(judge, units, among)]
    notes += [
        _conversations_note(plan, j.name, lone_chats) for j in plan.judges if Part.CONVERSATION in j.reads
    ]
    notes += [_conversations_note(plan, s.name, None) for s in plan.scorers if s.is_session_level_scorer]
    names = [judge.name for judge in plan.judges]
    unread = "" if plan.scorers else unread_ideal_replies(store, plan.dataset.records, names)
    if idle:
        raise SamepageError(
            f"The check {idle[0].name} applies to none of these records. Leave it out. {unread}".strip()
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
        more = ", …" if len(unfit) > _NAMED else ""
        titles = ", ".join(title for title, _ in islice(unfit.values(), _NAMED)) + more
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


def _conversations_note(plan: EvaluationPlan, name: str, lone_chats: int | None) -> str:
    """`lone_chats` counts the records that hold a conversation, or is None if the scorer takes none."""
    inside = [each.conversation for each in plan.sources.values() if each.conversation]
    n = len(plan.dataset.records)
    if not (inside or lone_chats):
        raise SamepageError(
            f"'{name}' reads whole conversations, and none of {counted(n, 'record')} "
            "comes from one. Choose traces that share a session id, or a dataset that was made from them."
            + " A record can also hold the earlier turns itself, as `messages`."
            * (lone_chats is not None)
        )
    conversations, outside = len(set(inside)) + (lone_chats or 0), n - len(inside) - (lone_chats or 0)
    return (
        f"'{name}' gives one verdict for each of {counted(conversations, 'conversation')}."
        + f" It does not count {counted(outside, 'record')} outside them." * bool(outside)
    )


def unreadable(judge: JudgeState, units: Sequence[TraceRecord], among: frozenset[Part] | None) -> list[str]:
    """Say how many records lack a part that the judge reads, and refuse if they all do."""
    if Part.CONVERSATION in judge.reads:  # One turn does not tell what its conversation has.
        return []
    lacking = Counter(part for unit in units for part in unit.lacks(judge.reads))
    notes = []
    for part, count in lacking.items():
        if among is None or part in among:
            if count == len(units):
                raise SamepageError(
                    f"'{judge.name}' reads the {part}, which none of {counted(count, 'record')} has. "
                    "Add that, or leave the judge out."
                )
            fate = "are not counted" if part in OF_THE_RECORD else "count as errors"
            notes.append(f"'{judge.name}' reads the {part}. The {count:,} of {len(units):,} without {fate}.")
    return notes


def _judge(store: Store, name: JudgeOrName) -> JudgeState:
    judge = find_judge(store, name)
    if step := step_part(judge.reads):
        raise SamepageError(
            f"'{judge.name}' gives a verdict on each {step}, and an evaluation needs one for each record. "
            "Run it with `samepage score --all`, or give `alignment.scorer` to `mlflow.genai.evaluate`."
        )
    check_model_uri(definition := judge.require_live().definition)
    require_key(definition)
    return judge


def _named(store: Store, data: str | Path, stored: bool) -> Dataset:
    dataset = (
        read_dataset(data.name, data.read_bytes()) if isinstance(data, Path) else load_dataset(store, data)
    )
    if stored and (blank := [record for record in dataset.records if record.outputs is None]):
        raise SamepageError(
            f"{len(blank):,} of the {len(dataset.records):,} records have no stored answer, such as "
            f"“{blank[0].title}”. Run the app instead."
        )
    return dataset


def _from_traces(
    store: Store, traces: TraceLoader, choice: Traces, stored: bool, every_turn: bool
) -> Dataset:
    """`every_turn` adds the rest of each conversation, since MLflow gives a scorer only the run's traces."""
    if not 0 < choice.newest <= MAX_RECORDS:
        raise SamepageError(f"Choose 1 to {MAX_RECORDS:,} traces.")
    newest = search(store, choice.filter or None, page_size=min(choice.newest, 500))
    ended = (trace_info_of(trace.info) for trace in newest if trace.info.state != TraceState.IN_PROGRESS)
    chosen = list(islice(ended, choice.newest))
    if every_turn:
        chosen += list_turns(store, {each.conversation for each in chosen if each.conversation})
    ids = dict.fromkeys(each.trace_id for each in chosen)
    cases = (case for _, case in traces.load(ids) if case.inputs is not None)
    if stored:
        records, contents = [], []
        for case in cases:
            whole = Example(named_inputs(case.inputs), case.expectations, case.outputs)
            contents.append(digest(whole.content))
            # The text stays in the trace, so that the run's memory does not grow with it.
            records.append(Example({"trace": case.trace_id}, case.expectations, trace_id=case.trace_id))
        dataset = Dataset("", tuple(records), contents=tuple(contents))
    else:
        asked = {(record := Example(named_inputs(case.inputs))).key: record for case in cases}
        dataset = Dataset("", tuple(asked[key] for key in sorted(asked)))
    if not dataset.records:
        raise SamepageError(
            f"No finished trace with a request{' matches the filter' if choice.filter else ' is here'}."
        )
    return dataset
