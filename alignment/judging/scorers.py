"""A registered judge as a scorer for `mlflow.genai.evaluate`, run exactly as it was measured."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

from alignment.domain.case import Case, step_part
from alignment.domain.records import HUMAN, LLM_JUDGE, Assessment, TraceRecord
from alignment.domain.steps import on_step, steps_in
from alignment.domain.verdict import JUDGE_DIGEST, JUDGE_VERSION
from alignment.errors import SamepageError
from alignment.judges.answer import JudgeInput
from alignment.judges.convert import aggregations_for
from alignment.judges.runner import run_judge
from alignment.judging.judges import JudgeOrName, find_judge
from alignment.store import registry
from alignment.store.cases import as_step
from alignment.store.connection import Store
from alignment.store.index import content_of
from alignment.store.traces import judge_input_of

if TYPE_CHECKING:
    from mlflow.genai.scorers import Scorer


def scorer(store: Store, name: JudgeOrName, version: int | None = None) -> "Scorer":
    """Give a version of the judge as a scorer, by default the live one.

    A judge of steps gives a list, with feedback on the span of each of the trace's steps.
    """
    from mlflow.entities import AssessmentSource, Feedback, Trace
    from mlflow.genai.scorers import scorer as as_scorer

    store = store.fresh()
    judge = find_judge(store, name)
    name = judge.name
    if version is not None:
        found = next((each for each in registry.versions(store, name) if each.number == version), None)
        if found is None:
            raise SamepageError(f"'{name}' has no version {version}.")
        judge = replace(judge, live=found)
    live = judge.require_live()
    source = AssessmentSource(LLM_JUDGE, live.definition.model)
    metadata = {JUDGE_DIGEST: live.definition.digest, JUDGE_VERSION: str(live.number)}

    def run(
        inputs: Any = None,
        outputs: Any = None,
        expectations: dict[str, Any] | None = None,
        trace: Trace | None = None,
    ) -> Feedback:
        judge_input = judge_input_of(trace) if trace else JudgeInput(Case(""))
        given = {"inputs": inputs, "outputs": outputs, "expectations": expectations or None}
        # MLflow passes the root span's own values, which were read already.
        if stored := judge_input.case.stored:
            parts = zip(("inputs", "outputs"), stored, strict=True)
            given |= {part: None for part, value in parts if given[part] == value}
        case = replace(
            judge_input.case, **{part: value for part, value in given.items() if value is not None}
        )
        if problem := record_of(case).why_unreadable(judge.reads):
            return Feedback(name, error=problem, source=source)
        [(_, answer)] = run_judge(live.definition, judge.scale, [replace(judge_input, case=case)])
        return Feedback(
            name, answer.value, answer.error, source, metadata=metadata, rationale=answer.rationale
        )

    def run_on_steps(trace: Trace | None = None) -> list[Feedback]:
        if trace is None:
            return [
                Feedback(name, error=f"'{name}' judges each {each_step}, so it needs a trace.", source=source)
            ]
        found = []
        for step in steps_in(trace.info.trace_id, content_of(judge_input_of(trace).case), judge.reads):
            feedback = run(trace=as_step(trace, step))
            placed = on_step(
                Assessment("", name, None, LLM_JUDGE, "", metadata=feedback.metadata or {}), step
            )
            feedback.span_id, feedback.metadata = placed.span_id, dict(placed.metadata)
            found.append(feedback)
        return found

    each_step = step_part(judge.reads)
    made: Scorer = as_scorer(
        run_on_steps if each_step else run, name=name, aggregations=aggregations_for(live.definition)
    )
    return made


def record_of(case: Case) -> TraceRecord:
    assessments = (
        Assessment("", name, value, HUMAN, "", is_expectation=True)
        for name, value in case.expectations.items()
    )
    return TraceRecord(trace_id=case.trace_id, assessments=tuple(assessments), content=content_of(case))
