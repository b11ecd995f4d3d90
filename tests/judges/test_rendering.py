"""A judge gets the text and the images that its raters see, or gives no verdict."""

import base64
import shutil
from pathlib import Path
from urllib.parse import urlsplit

import mlflow
import pytest
from mlflow.entities import TraceInfo, TraceLocation, TraceState

from alignment.domain.case import Part
from alignment.judges.plain_mlflow import why_only_samepage
from alignment.judging.judges import create_judge, draft_builtin
from alignment.judging.scoring import score
from alignment.monitoring.settings import platform_for
from alignment.store import index, live_traffic
from alignment.store.traces import load_cases, search
from alignment.ui.trace_view import trace_html
from tests.domain.test_reader import ENCODED, PNG, as_messages
from tests.support.kinds import MODEL, add, answering, turn

BOTH = frozenset({Part.REQUEST, Part.REPLY})
IMAGE = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{ENCODED}"}}


def record(store, inputs, outputs="Yes.", found=None):
    """As an app would, so MLflow moves a data URI into an attachment."""
    store.activate()
    mlflow.set_experiment(experiment_id=store.experiment_id)
    with mlflow.start_span("app") as root:
        root.set_inputs(inputs)
        root.set_outputs(outputs)
        if found:
            with mlflow.start_span("search", "RETRIEVER") as span:
                span.set_attributes(found)
    mlflow.flush_trace_async_logging()
    return root.trace_id


def asking(*parts):
    return {"messages": [{"role": "user", "content": [{"type": "text", "text": "Is it damaged?"}, *parts]}]}


def test_images_reach_the_rater_and_the_judge_and_other_files_give_no_verdict(store, model):
    pdf = base64.b64encode(b"%PDF-1.4" + bytes(100)).decode()
    stored, inline = record(store, asking(IMAGE, IMAGE)), record(store, {"photo": ENCODED})
    lost, document = record(store, asking(IMAGE)), record(store, {"letter": pdf})
    outside = record(store, asking({"type": "image_url", "image_url": {"url": "https://example.com/a.png"}}))
    shutil.rmtree(Path(urlsplit(mlflow.get_trace(lost).info.tags["mlflow.artifactLocation"]).path))

    cases = load_cases(store, [stored, inline, document, outside])
    assert "mlflow-attachment://" in str(cases[stored].inputs)
    assert trace_html(cases[stored], BOTH).count(f'src="data:image/png;base64,{ENCODED}"') == 2
    assert trace_html(cases[inline], {Part.TRACE}).count(ENCODED) == 1
    assert f'href="data:application/pdf;base64,{pdf}"' in trace_html(cases[document], BOTH)
    assert "<img" not in trace_html(cases[outside], BOTH)

    judge = create_judge(store, draft_builtin("RelevanceToQuery", MODEL))
    scored = score(store, judge.name, all_traces=True)
    assert scored.verdicts.keys() == {stored, inline}
    assert "could not be downloaded" in scored.errors[lost] and "PDF" in scored.errors[document]
    assert "only the address" in scored.errors[outside]
    for request in model.requests:
        text, _, image = request.body["messages"][-1]["content"]
        assert "[Image 1]" in text["text"] and "mlflow-attachment" not in text["text"]
        assert request.text.count(ENCODED) == 1 and base64.b64decode(image["image_url"]["url"][22:]) == PNG


def test_a_conversation_is_sent_once_however_its_turns_repeat_it(store, model):
    texts = [f"{kind} {n:02d}." for n in range(20) for kind in ("Question", "Answer")]
    requests = {at: {"messages": as_messages(texts[: at + 1])} for at in range(0, 40, 2)}
    add(
        store,
        *(turn(store, at, "", (), "c", inputs=each, outputs=texts[at + 1]) for at, each in requests.items()),
    )
    judge = create_judge(store, draft_builtin("ConversationCompleteness", MODEL))
    assert score(store, judge.name, all_traces=True).scored == 1
    assert [model.requests[0].user.count(text) for text in texts] == [1] * 40


@pytest.mark.parametrize("builtin", ["RetrievalRelevance", "RetrievalGroundedness"])
def test_a_builtin_gets_the_passages_that_mlflow_would_miss(store, model, builtin):
    record(store, "Q", found={"retrieval.documents.0.document.content": "Paid in five days."})
    model.answer = answering("yes")
    judge = create_judge(store, draft_builtin(builtin, MODEL))
    [verdict] = score(store, judge.name, all_traces=True).verdicts.values()
    assert verdict.value == "yes" and ["Paid in five days." in each.user for each in model.requests] == [True]


def test_spans_that_cannot_be_downloaded_are_named_as_that(store, model, tmp_path):
    place = TraceLocation.from_experiment_id(store.experiment_id)
    trace_id = f"tr-{store.experiment_id:0>32}"
    store.tracing.start_trace(TraceInfo(trace_id, place, 1, TraceState.OK))
    judge = create_judge(store, draft_builtin("Safety", MODEL))
    assert "could not be downloaded" in score(store, judge.name, all_traces=True).errors[trace_id]
    assert "could not be downloaded" in trace_html(load_cases(store, [trace_id, "tr-gone"])[trace_id], BOTH)
    assert len(list(search(store, spans=True))) == 1


def test_the_platform_schedules_only_what_it_would_send_alike(store, monkeypatch):
    monkeypatch.setattr(live_traffic, "platform_of", lambda store: live_traffic.SERVER)
    plain, *others = (
        draft_builtin(name, "gateway:/judge").live.definition
        for name in ("RelevanceToQuery", "RetrievalGroundedness", "ToolCallEfficiency", "UserFrustration")
    )
    record(store, asking())
    assert platform_for(store, plain) and not any(platform_for(store, each) for each in others)
    record(store, asking(IMAGE))
    assert not platform_for(store, plain) and not why_only_samepage(plain)
    assert "images" in why_only_samepage(plain, index.recent_contents(store))
