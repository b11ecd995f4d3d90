"""The default optimizer for plain MLflow: it needs traces with human feedback, and no Samepage store."""

import logging
from collections.abc import Sequence
from dataclasses import fields, replace

from mlflow.entities import Trace
from mlflow.genai.judges import AlignmentOptimizer, Judge

from alignment.domain.evidence import gather
from alignment.domain.label import is_human_feedback
from alignment.domain.question import Question
from alignment.domain.readiness import MIN_TEACH
from alignment.domain.records import TraceInfo, TraceRecord
from alignment.domain.scale import Scale
from alignment.errors import SamepageError
from alignment.judges.answer import Answer, JudgeInput
from alignment.judges.convert import definition_of, scale_of, to_judge
from alignment.judges.definition import Definition
from alignment.judges.runner import run_judge
from alignment.optimizers.catalog import choose, learn
from alignment.optimizers.interface import Asked, Lesson, TeachExample
from alignment.progress import silent
from alignment.stats.wording import counted
from alignment.store.index import content_of
from alignment.store.trace_infos import trace_info_of
from alignment.store.traces import judge_input_of

_logger = logging.getLogger(__name__)


class GuidelinesOptimizer(AlignmentOptimizer):
    """Aligns a judge with the human feedback under its name, as in `judge.align(traces, optimizer)`.

    It learns from every labelled trace that it is given, so measure the result on others. The judge's own
    model writes the guidelines, unless `reflection_model` names one. Afterwards `lesson` has the `summary`,
    the `guidelines` and those `rejected`. Where nothing helps, the judge comes back as it was.
    """

    def __init__(self, reflection_model: str | None = None) -> None:
        self.reflection_model = reflection_model
        self.lesson: Lesson | None = None

    def align(self, judge: Judge, traces: list[Trace]) -> Judge:
        original = _definition(judge)
        settings = choose(original, "guidelines", self.reflection_model)
        scale, examples = _examples(original, traces)
        self.lesson = learn(original, settings, scale, examples, _ask, silent)
        _logger.info(self.lesson.summary)
        return judge if self.lesson.definition == original else to_judge(self.lesson.definition)


def _definition(judge: Judge) -> Definition:
    if (definition := definition_of(judge)) is None:
        raise SamepageError(f"'{judge.name}' is code, not an LLM judge, so it cannot be aligned.")
    # MLflow does not serialise these. Without them the traces would go to the provider's own address.
    route = {
        key: value for key in ("base_url", "extra_headers") if (value := getattr(judge, f"_{key}", None))
    }
    return replace(definition, options={**definition.options, **route})


def _examples(judge: Definition, traces: Sequence[Trace]) -> tuple[Scale, list[TeachExample]]:
    """Return the scale, and the traces whose raters have a consensus on it and that the judge can read."""
    if not all(isinstance(trace, Trace) for trace in traces):
        raise SamepageError(
            "Give a list of traces, such as mlflow.search_traces(return_type='list') returns."
        )
    judge_inputs = {trace.info.trace_id: judge_input_of(trace) for trace in traces}
    trace_infos = {trace.info.trace_id: trace_info_of(trace.info) for trace in traces}
    records = [
        _record(trace_infos[key], judge_input, judge.name) for key, judge_input in judge_inputs.items()
    ]
    answers = [
        a.value for each in records for a in each.assessments if a.name == judge.name and is_human_feedback(a)
    ]
    scale = scale_of(judge)
    if scale is None and (used := Scale.number() if judge.value_type is float else Scale.infer(answers)):
        scale = replace(used, is_open=True)
    labelled = gather(records, Question(judge.name, "", scale), ()).labelled if scale else []
    examples = [
        TeachExample(judge_inputs[item.trace_id], item.value, item.rationales, item.group)
        for item in labelled
        if item.value is not None and not item.trace.lacks(judge.reads)
    ]
    if scale is None or len(examples) < MIN_TEACH:
        raise SamepageError(
            f"Aligning takes {MIN_TEACH} labelled traces, and {len(examples)} of the "
            f"{counted(len(records), 'trace')} given can be used. Each needs its spans, with what the judge "
            f"reads, and HUMAN feedback named '{judge.name}' that is one of the judge's answers and no tie."
        )
    return scale, examples


def _record(trace_info: TraceInfo, judge_input: JudgeInput, name: str) -> TraceRecord:
    """As in MLflow's own optimizers, feedback counts for the judge `name` whatever its case."""
    wanted = name.strip().lower()
    assessments = tuple(
        replace(a, name=name) if a.name.strip().lower() == wanted else a for a in trace_info.assessments
    )
    info_fields = {each.name: getattr(trace_info, each.name) for each in fields(TraceInfo)}
    return replace(TraceRecord(**info_fields, content=content_of(judge_input.case)), assessments=assessments)


def _ask(definition: Definition, scale: Scale | None, judge_inputs: Asked, stage: str) -> list[Answer]:
    answers = dict(run_judge(definition, scale, judge_inputs, silent, lambda: None))
    return [answers[place] for place in range(len(judge_inputs))]
