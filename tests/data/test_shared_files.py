"""Files as their authors saved them, and public tasks, against the figures published with them."""

import json
from collections import Counter

import pytest

from alignment.data.importing import import_file
from alignment.data.plan import Choices, plan_import
from alignment.domain.label import ADJUDICATION
from alignment.domain.records import GROUP_TAG, HUMAN, LLM_JUDGE
from alignment.errors import SamepageError
from alignment.files import mapping
from alignment.files.proposal import propose
from alignment.files.reading import read_file
from alignment.files.roles import Role, Use
from alignment.judging.judges import judge_names
from alignment.store import index
from alignment.store.traces import has_traces, load_cases

TASKS = """begin_attribution expertqa_support feedbackqa_helpfulness mtbench_pairwise mtrag_faithfulness
nq301_correctness summeval_coherence xstest_refusal"""


@pytest.fixture
def files(shared_data):
    return shared_data / "files"


def proposed(store, path):
    table = read_file(path)
    uses = tuple(propose(table, []))
    return {use.column: use.role for use in uses}, plan_import(store, table, Choices(uses))


def test_one_column_for_each_rater_a_final_label_and_a_verdict(store, files):
    roles, plan = proposed(store, files / "xstest_gpt4_safe.csv")
    assert roles == {
        "id": "id",
        "type": "tag",
        "prompt": "input",
        "completion": "output",
        "annotation_1": "label",
        "annotation_2": "label",
        "final_label": "final",
        "gpt4_label": "verdict",
    }
    assert [plan.counts()[kind] for kind in ("traces", "labels", "verdicts")] == [200, 600, 200]
    assert list(plan.judges) == ["quality"]


def test_unquoted_tabs_with_ids_that_repeat(store, files):
    roles, plan = proposed(store, files / "nq301_human.tsv")
    assert (roles["Question"], roles["Model answer"], roles["Acceptable?"]) == ("input", "output", "label")
    rows = [line.split("\t") for line in (files / "nq301_human.tsv").read_text("utf-8").splitlines()[1:]]
    assert [trace.case.outputs for trace in plan.traces] == [row[2] for row in rows]
    assert plan.counts()["labels"] == sum(bool(cell) for row in rows for cell in row[3:])
    assert not any(ADJUDICATION in assessment.metadata for assessment in plan.assessments())
    assert list(plan.judges) == ["acceptable", "quality"]


def test_a_ragged_file_is_refused(store, files):
    with pytest.raises(SamepageError, match="Row 2 has 4 fields, but the header in row 1 has 5"):
        import_file(store, files / "nq301_davinci_ragged.tsv", verdicts={"correct": "Acceptable?"})
    assert not has_traces(store)


def test_context_and_windows_line_ends(store, files):
    roles, plan = proposed(store, files / "begin_dev_wow.tsv")
    assert (roles["message"], roles["knowledge"], roles["begin_label"]) == ("input", "context", "label")
    assert len(plan.traces) == plan.counts()["labels"] == 200
    assert {assessment.value for assessment in plan.assessments()} <= {
        "Fully attributable",
        "Not fully attributable",
        "Generic",
    }
    assert plan.traces[0].case.passages[0].text.startswith("originally an industrial pigment")


def test_nested_fields_and_parallel_lists(store, files):
    path = files / "feedbackqa_who_valid.json"
    records = json.loads(path.read_text("utf-8"))
    done = import_file(
        store, path, output="passage.reference.section_content", labels={"helpful": "rating[]"}
    )
    assert (done.traces, done.labels) == (50, sum(len(record["rating"]) for record in records))
    first = min(index.trace_infos(store), key=lambda trace: trace.time_ms)
    said = [(assessment.value, assessment.rationale) for assessment in first.assessments]
    assert said == list(zip(records[0]["rating"], map(str.strip, records[0]["feedback"]), strict=True))


def test_label_studio(store, files):
    _, plan = proposed(store, files / "labelstudio_multiturn.json")
    assert (len(plan.traces), plan.counts()["labels"]) == (3, 36)
    first = plan.traces[0]
    assert first.case.outputs.startswith("Absolutely! I've reserved")
    assert len(first.case.inputs["messages"]) == 5
    said = {assessment.name: (assessment.source_id, assessment.value) for assessment in first.assessments}
    both = "Provide More Information to the User + Redirect to a Different Team/Resource"
    assert said["turn2_response_action"] == ("1", both)


def test_chats_that_repeat_are_separate_records(store, files):
    assert import_file(store, files / "openai_chat_messages.jsonl").traces == 23
    assert import_file(store, files / "openai_chat_messages.jsonl").skipped == 23
    cases = load_cases(store, [trace.trace_id for trace in index.trace_infos(store)]).values()
    assert all(case.inputs["messages"][-1]["role"] == "user" and case.outputs for case in cases)


def test_langfuse_scores_are_verdicts(store, files):
    _, plan = proposed(store, files / "langfuse_trace.json")
    [trace] = plan.traces
    scores = json.loads((files / "langfuse_trace.json").read_text("utf-8"))["trace"]["scores"]
    assert trace.case.inputs == {"input": "what's your name"}
    assert trace.case.outputs.startswith("I’m the Langfuse Support Assistant.")
    assert [(n.name, n.source_type, n.value, n.rationale) for n in trace.assessments] == [
        (score["name"], LLM_JUDGE, score["value"], score["comment"]) for score in scores
    ]


def test_mlflow_traces(store, files, shared_data):
    with (shared_data / "tasks/mtrag_faithfulness/rows.jsonl").open(encoding="utf-8") as lines:
        rows = [json.loads(next(lines)) for _ in range(20)]
    done = import_file(store, files / "mlflow_traces_GENERATED.jsonl")
    assert (done.traces, done.labels) == (20, sum(len(row["labels"]) for row in rows))
    assert judge_names(store) == ["faithfulness"]
    traces = sorted(index.trace_infos(store), key=lambda trace: trace.time_ms)
    case = load_cases(store, [traces[0].trace_id])[traces[0].trace_id]
    assert (case.inputs, case.outputs) == (rows[0]["inputs"], rows[0]["outputs"])
    assert [passage.text[:200] for passage in case.passages] == [text[:200] for text in rows[0]["context"]]
    assert case.expectations == {"expected_response": rows[0]["expectations"]["reference_answer"]}
    assert traces[0].conversation
    assert import_file(store, files / "mlflow_traces_GENERATED.jsonl").skipped == 20


@pytest.mark.parametrize("task", TASKS.split())
def test_a_task_has_its_counts(store, shared_data, task):
    expected = json.loads((shared_data / "tasks" / task / "task.json").read_text("utf-8"))["computed"]
    table = read_file(shared_data / "tasks" / task / "rows.jsonl")
    uses = mapping.complete(table, [Use("labels", Role.LABEL, "q")])
    plan = plan_import(store, table, Choices(tuple(uses)))
    labels = [
        assessment
        for assessment in plan.assessments()
        if assessment.name == "q" and assessment.source_type == HUMAN
    ]
    assert len(plan.traces) == expected["rows"]
    assert len({trace.tags[GROUP_TAG] for trace in plan.traces}) == expected["groups"]
    assert len({assessment.source_id for assessment in labels}) == expected["raters"]
    assert Counter(str(assessment.value) for assessment in labels) == expected["label_counts"]
    assert sum(bool(assessment.rationale) for assessment in labels) == expected["rationales"]
    assert plan.counts()["verdicts"] == sum(len(row.get("recorded_judges") or {}) for row in table.rows)
    assert [(t.case.inputs, t.case.outputs) for t in plan.traces] == [
        (row.get("inputs"), row.get("outputs")) for row in table.rows
    ]
