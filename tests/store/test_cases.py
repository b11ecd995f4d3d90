import mlflow
import pytest
from mlflow.entities import AssessmentSource, Trace, TraceData

from alignment.domain.case import Passage, ToolCall
from alignment.store.cases import case_of
from tests.support.recorded import QUESTION, RECORDED


@pytest.fixture
def record(store_uri):
    """Runs an app under a root span and gives back its trace from the store."""
    mlflow.set_tracking_uri(store_uri)
    mlflow.set_experiment("cases")

    def run(app):
        with mlflow.start_span("app") as root:
            app()
        return mlflow.get_trace(root.trace_id, flush=True)

    return run


def search(found, inner=lambda: None):
    with mlflow.start_span("search", "RETRIEVER") as span:
        inner()
        span.set_outputs(found)


def test_langchain_passages_keep_their_sources():
    case = RECORDED["langchain_rag"]
    assert case.inputs == QUESTION
    assert case.passages == (
        Passage("NSAIDs add to the risk of bleeding.", "leaflets/warfarin.pdf"),
        Passage("Paracetamol is the usual choice.", "leaflets/pain.pdf"),
    )


def test_failures_are_kept_for_the_tool_and_the_request():
    case = RECORDED["failure"]
    error = "TimeoutError: The stock system did not answer."
    assert [call.name for call in case.tool_calls] == ["look_up", "check_stock"]
    assert case.tool_calls[1] == ToolCall("check_stock", {"drug": "paracetamol"}, None, error)
    assert (case.outputs, case.error) == (None, error)


def test_each_step_comes_before_its_parts():
    steps = RECORDED["langgraph_agent"].steps
    assert [(step.name, step.depth) for step in steps[:6]] == [
        ("LangGraph", 0),
        ("model", 1),
        ("ChatOpenAI", 2),
        ("Completions", 3),
        ("tools", 1),
        ("look_up", 2),
    ]
    assert steps[2].details["tools offered"][0]["function"]["name"] == "look_up"


def test_only_the_outermost_searches_count(record):
    def app():
        search(["reranked"], lambda: search(["raw"]))
        with mlflow.start_span("later"):
            search([{"text": "second", "url": "b.html"}])

    assert case_of(record(app)).passages == (Passage("reranked"), Passage("second", "b.html"))


def test_finding_nothing_differs_from_not_searching(record):
    assert case_of(record(lambda: search([]))).passages == ()
    assert case_of(record(lambda: None)).passages is None


def test_steps_survive_a_missing_root(record):
    trace = record(lambda: search(["found"]))
    case = case_of(Trace(trace.info, TraceData([span for span in trace.data.spans if span.parent_id])))
    assert (case.inputs, [step.name for step in case.steps]) == (None, ["search"])


def test_a_case_holds_expectations_but_no_feedback(record):
    trace_id = record(lambda: None).info.trace_id
    rater = AssessmentSource("HUMAN", "rater_1")
    mlflow.log_feedback(trace_id=trace_id, name="safe", value="secret", source=rater)
    mlflow.log_expectation(trace_id=trace_id, name="expected_response", value="Avoid it.", source=rater)
    case = case_of(mlflow.get_trace(trace_id))
    assert case.expectations == {"expected_response": "Avoid it."}
    assert "secret" not in repr(case)
