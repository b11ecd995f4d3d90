"""A judge on the AI Gateway of a real `mlflow server`, which calls the scripted model."""

import mlflow
import pytest
import requests
from requests.adapters import HTTPAdapter

from alignment.aligning.aligning import align
from alignment.errors import SamepageError
from alignment.judges.provider_errors import is_too_long
from alignment.judging.judges import find_judge
from alignment.judging.scoring import score
from alignment.monitoring.settings import platform_for
from alignment.review.adopting import adopt
from alignment.store.connection import connect
from tests.support import scenario
from tests.support.gateway import add_endpoint
from tests.support.model_server import refusal
from tests.support.scenario import JUDGE, RULE, scripted_judge
from tests.support.store_server import mlflow_server
from tests.support.traces import add_traces

LOOPBACK = {
    "MLFLOW_GATEWAY_API_BASE_ALLOWED_SCHEMES": "http",
    "MLFLOW_GATEWAY_API_BASE_ALLOW_PRIVATE_IPS": "true",
}


def drop_one_write(monkeypatch):
    """As a server does that closes an idle connection just as it is used again."""
    send, dropped = HTTPAdapter.send, []

    def send_or_drop(self, request, **options):
        if request.url.endswith("/assessments") and not dropped:
            dropped.append(request)
            raise requests.ConnectionError("Connection aborted.")
        return send(self, request, **options)

    monkeypatch.setattr(HTTPAdapter, "send", send_or_drop)
    return dropped


def test_an_adopted_judge_runs_through_the_gateway_as_it_was_measured(
    store_uri, model, monkeypatch, tmp_path
):
    monkeypatch.delenv("OPENAI_API_KEY")  # Only the gateway has it.
    with mlflow_server(store_uri, tmp_path, LOOPBACK) as address:
        store = connect(address, tmp_path.name, create=True)
        scenario.set_up(store, model, 30, model=add_endpoint(store, "judging", model))
        alignment = align(store, JUDGE)
        assert alignment.changed and alignment.usage.calls == len(model.requests)
        assert adopt(store, alignment.run_id) == 2

        [row] = scenario.rows(1, start=101, labelled=False)
        [new] = add_traces(store, [row])
        dropped = drop_one_write(monkeypatch)
        assert score(store, JUDGE, all_traces=True).verdicts[new].value == "no" and dropped
        store.activate()
        adopted = mlflow.genai.get_scorer(name=JUDGE, experiment_id=store.experiment_id)
        assert adopted(inputs=row["inputs"], outputs=row["outputs"]).value == "no"
        ours, plain = (request for request in model.requests if "reply 0101" in request.user)
        assert ours.body == plain.body and RULE in ours.system and ours.body["temperature"] == 0
        assert ours.headers["Authorization"] == f"Bearer {model.key}"

        live = find_judge(store, JUDGE).live.definition
        assert platform_for(store.fresh(), live)
        long, thought = add_traces(store, scenario.rows(2, start=200))
        too_long = refusal(400, "This model's maximum context length is 8192 tokens.")
        model.answer = lambda r: too_long if "0200" in r.user else f"<think>Hm.</think>{scripted_judge(r)}"
        scored = score(store, JUDGE, all_traces=True)
        assert is_too_long(scored.errors[long]) and scored.verdicts[thought].value == "no"
        assert not platform_for(store.fresh(), live)  # MLflow's own schedule could not read such a reply.
        model.answer = lambda request: refusal(400, "Your credit balance is too low.")
        assert score(store, JUDGE, all_traces=True).errors == scored.errors
        with pytest.raises(SamepageError, match="no credit"):
            score(store, JUDGE, all_traces=True, retry_errors=True)
