import itertools
import socket
import time
from dataclasses import replace
from typing import Literal

import pytest

from alignment.domain.case import Case, Passage
from alignment.domain.scale import Scale
from alignment.errors import Cancelled, SamepageError
from alignment.judges.answer import JudgeInput
from alignment.judges.convert import to_judge
from alignment.judges.definition import Definition
from alignment.judges.runner import run_judge
from alignment.judging.judges import draft_judge
from alignment.progress import silent
from tests.support.app_server import free_port
from tests.support.model_server import Raw, refusal, verdict

JUDGE = Definition("q", "Is {{ outputs }} right for {{ inputs }}?", "openai:/scripted", Literal["yes", "no"])


def run(count=1, definition=JUDGE, heartbeat=lambda: None, **content):
    judge_inputs = [JudgeInput(Case(f"t{n}", {"n": n}, f"reply {n}", **content)) for n in range(count)]
    answers = dict(run_judge(definition, Scale.pass_fail(), judge_inputs, silent, heartbeat))
    return [answers[n] for n in range(count)]


def own_address(address, **options):
    return draft_judge("q", "Fine?", model="small", address=address, **options).live.definition


def test_the_request_is_the_one_that_plain_mlflow_sends_but_for_temperature(model):
    run()
    to_judge(JUDGE)(inputs={"n": 0}, outputs="reply 0")
    ours, plain = model.requests
    assert ours.body == {**plain.body, "temperature": 0}
    assert ours.headers["authorization"] == plain.headers["authorization"]


def test_a_call_reaches_no_host_but_the_models(model, monkeypatch):
    hosts, real = set(), socket.getaddrinfo

    def loopback_only(host, *rest, **options):
        hosts.add(host)
        if host != "127.0.0.1":
            raise socket.gaierror(host)
        return real(host, *rest, **options)

    monkeypatch.setattr(socket, "getaddrinfo", loopback_only)
    run(definition=replace(JUDGE, model="openai:/gpt-4.1-mini"))
    assert hosts == {"127.0.0.1"}


def test_each_answer_belongs_to_its_trace(model):
    model.answer = lambda request: verdict("yes", request.user)
    assert all(f'"reply {n}"' in answer.rationale for n, answer in enumerate(run(60)))


@pytest.mark.parametrize(
    "reply",
    [
        verdict("banana"),
        verdict(None),
        verdict(7),
        "Sure, yes!",
        "{}",
        '{"result": "yes", "rationale": null}',
        "",
    ],
)
def test_a_bad_reply_is_an_error_and_never_a_value(model, reply):
    model.answer = lambda request: reply if "reply 0" in request.user else verdict("NO")
    bad, good = run(2)
    assert bad.error and bad.value is None
    assert (good.value, good.error) == ("no", None)


def test_retry_after_is_honoured(model):
    first = iter([refusal(429, "Slow down.", {"Retry-After": "1"})])
    model.answer = lambda request: next(first, verdict("yes"))
    assert run()[0].value == "yes"
    assert model.requests[1].time - model.requests[0].time >= 1


def test_a_server_that_takes_few_calls_at_once_gets_them_all_in_the_end(model):
    busy = []

    def answer(request):
        if len(busy) >= 3:
            return refusal(429, "Too many.", {"Retry-After": "0.05"})
        busy.append(request)
        time.sleep(0.02)
        busy.pop()
        return verdict("yes")

    model.answer = answer
    assert {answer.value for answer in run(40)} == {"yes"}


def test_a_passing_fault_is_tried_again(model):
    first = iter([refusal(503, "Warming up.")])
    model.answer = lambda request: next(first, verdict("no"))
    assert run()[0].value == "no"


def test_temperature_is_dropped_where_the_model_refuses_it(model):
    unsupported = refusal(400, "Unsupported value: 'temperature' does not support 0 with this model.")
    model.answer = lambda request: unsupported if "temperature" in request.body else verdict("yes")
    assert {(answer.value, answer.at_temperature_zero) for answer in run(5)} == {("yes", False)}


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (refusal(401, "Incorrect key sk-scripted-0123456789, sk-sc****6789."), "refused the key"),
        (refusal(404, "No such model."), "No such model"),
        (Raw(429, {"error": {"message": "Out of credit.", "code": "insufficient_quota"}}), "Out of credit"),
        (refusal(429, "Daily limit.", {"Retry-After": "86400"}), "rate limited"),
        (Raw(307, {}, {"Location": "/elsewhere"}), "HTTP 307"),
    ],
)
def test_a_model_that_cannot_be_used_ends_the_job_with_the_cause(model, reply, cause):
    model.answer = lambda request: reply
    with pytest.raises(SamepageError, match=cause) as raised:
        run(500)
    assert len(model.requests) <= 32
    assert "6789" not in str(raised.value)


def test_a_dead_endpoint_ends_the_job():
    with pytest.raises(SamepageError, match="cannot be reached"):
        run(500, own_address(f"http://127.0.0.1:{free_port()}/v1"))


def test_a_silent_endpoint_ends_the_job(model, monkeypatch):
    monkeypatch.setenv("SAMEPAGE_MODEL_TIMEOUT", "0.2")
    model.delay = 5
    with pytest.raises(SamepageError, match="did not answer"):
        run(100)


def test_a_missing_key_is_named(model, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY")
    with pytest.raises(SamepageError, match="OPENAI_API_KEY"):
        run()


def test_cancelling_stops_the_calls(model):
    model.delay = 0.1
    beats = itertools.count()

    def heartbeat():
        if next(beats) == 5:
            raise Cancelled

    with pytest.raises(Cancelled):
        run(2000, heartbeat=heartbeat)
    time.sleep(0.5)
    assert len(model.requests) < 200


def test_an_own_address_gets_no_providers_key_and_its_own_only_once_allowed(model, monkeypatch):
    monkeypatch.setenv("OLLAMA_API_KEY", "for-ollama")
    monkeypatch.setenv("SAMEPAGE_MODEL_KEY", "for-this-server")
    run(definition=own_address(model.address))
    monkeypatch.setenv("SAMEPAGE_ALLOWED_ADDRESSES", model.address)
    run(definition=own_address(model.address + "/chat/completions/"))
    assert [request.headers.get("Authorization") for request in model.requests] == [
        None,
        "Bearer for-this-server",
    ]
    assert {(request.path, request.body["model"]) for request in model.requests} == {
        ("/v1/chat/completions", "small")
    }
    assert "api_base" not in model.requests[0].body


@pytest.mark.parametrize(
    "address", ["localhost:8000", "http://me:secret@localhost/v1", "http://localhost/v1?key=1"]
)
def test_an_address_that_is_malformed_or_holds_a_key_is_refused(address):
    with pytest.raises(SamepageError, match="address"):
        own_address(address)


def test_passages_reach_the_judge_in_one_call(model):
    definition = own_address(model.address, reads=["request", "reply", "passages"])
    run(definition=definition, passages=(Passage("Returns take 30 days.", "help/returns"),))
    [request] = model.requests
    assert "Returns take 30 days." in request.user and "help/returns" in request.user
    assert "tools" not in request.body


def test_braces_in_a_question_stay_text(model):
    definition = draft_judge(
        "q", "Is {{ trace }} or {{{ name }}} quoted?", model="openai:/scripted"
    ).live.definition
    assert definition.reads == {"request", "reply"}
    assert run(definition=definition)[0].value == "yes"


def test_a_databricks_endpoint(model, monkeypatch):
    monkeypatch.setenv("DATABRICKS_HOST", model.address.removesuffix("/v1"))
    monkeypatch.setenv("DATABRICKS_TOKEN", "token")
    assert run(definition=replace(JUDGE, model="databricks:/chat"))[0].value == "yes"
    assert "/serving-endpoints/chat/completions" in [request.path for request in model.requests]


def test_a_gateway_endpoint(model, monkeypatch):
    monkeypatch.setenv("MLFLOW_GATEWAY_URI", model.address.removesuffix("/v1"))
    assert run(definition=replace(JUDGE, model="gateway:/chat"))[0].value == "yes"
    assert model.requests[0].path == "/gateway/mlflow/v1/chat/completions"


@pytest.mark.parametrize(
    ("uri", "path"), [("anthropic:/claude", "/v1/messages"), ("ollama:/llama", "/v1/chat/completions")]
)
def test_providers_with_a_fixed_address(model, monkeypatch, uri, path):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "key")
    url = model.address.removesuffix("/v1") + path
    on_loopback = replace(JUDGE, model=uri, options={"base_url": url})
    with pytest.raises(SamepageError, match="not allowed"):
        run(definition=on_loopback)
    monkeypatch.setenv("SAMEPAGE_ALLOWED_ADDRESSES", url)
    assert run(definition=on_loopback)[0].value == "yes"
    assert model.requests[0].body["temperature"] == 0


def test_a_teams_server_calls_no_address_that_the_operator_did_not_allow(model, monkeypatch):
    monkeypatch.setenv("SAMEPAGE_SIGN_IN", "invite")
    with pytest.raises(SamepageError, match="--allow-address"):
        run(definition=own_address(model.address))
    assert not model.requests
