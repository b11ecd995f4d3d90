import json
import threading
import time
from dataclasses import replace

import pytest
from click.testing import CliRunner

from alignment.aligning.aligning import align
from alignment.cli import main
from alignment.domain.scale import Scale
from alignment.errors import Cancelled, SamepageError
from alignment.judges.convert import to_judge
from alignment.judges.definition import PASSAGES_LINE
from alignment.judges.models import with_model
from alignment.judging.judges import create_judge, draft_judge, find_judge
from alignment.optimizers.catalog import choose, learn
from alignment.progress import silent
from alignment.review.adopting import adopt
from tests.support import faults
from tests.support.faults import JUDGE, is_verdict, rule, scripted
from tests.support.model_server import ModelServer, refusal, verdict
from tests.support.traces import add_traces

pytest.importorskip("dspy")

SCALE = Scale.pass_fail()
NAMES = ["memalign", "gepa", "simba"]
EXAMPLES = faults.examples(10, faults=["REFUND"])


def sampling(request):
    """SIMBA writes advice only where verdicts on one case differ, so this judge's depend on its examples."""
    is_lucky = is_verdict(request) and "Example" in request.system and "Reply 0001" in request.user
    return verdict("no") if is_lucky else scripted(request)


def run(name, judge=JUDGE, embedding_model="openai:/embedder", ask=faults.ask):
    return learn(judge, choose(judge, name, None, embedding_model), SCALE, EXAMPLES, ask, silent)


def remembering():
    known = {}

    def ask(definition, scale, judge_inputs, stage):
        keys = [(definition.digest, repr(getattr(reading, "case", reading))) for reading in judge_inputs]
        new = {key: reading for key, reading in zip(keys, judge_inputs, strict=True) if key not in known}
        known.update(zip(new, faults.ask(definition, scale, list(new.values()), stage), strict=True))
        return [known[key] for key in keys]

    return ask


def set_up(store):
    create_judge(store, draft_judge(JUDGE.name, faults.QUESTION, model=JUDGE.model))
    add_traces(store, faults.rows(faults.examples(36, faults=["REFUND"])))


@pytest.mark.parametrize("name", NAMES)
def test_each_learns_a_plain_judge_at_the_judges_own_address_alone(model, name, capfd):
    with ModelServer(sampling) as own:
        lesson = run(name, with_model(JUDGE, "mine", own.address), "embedder", remembering())
    assert rule("REFUND") in lesson.definition.instructions
    assert lesson.definition.has_learned
    assert lesson.definition.reads == JUDGE.reads
    assert type(to_judge(lesson.definition)).__name__ == "InstructionsJudge"
    assert not model.requests
    assert not any(model.key in str(request.headers) for request in own.requests)
    assert not capfd.readouterr().out


def test_memalign_is_frozen_measured_so_and_counted(store, model):
    model.answer = scripted
    set_up(store)
    command = [
        "align",
        JUDGE.name,
        "--optimizer",
        "memalign",
        "--embedding-model",
        "openai:/embedder",
        "--json",
    ]
    place = {"MLFLOW_TRACKING_URI": store.uri, "MLFLOW_EXPERIMENT_ID": store.experiment_id}
    found = json.loads(CliRunner().invoke(main, command, env=place).stdout)
    assert found["finding"] == "better"
    assert found["usage"]["calls"] == len(model.requests)
    [embedding] = [request for request in model.requests if request.path.endswith("/embeddings")]
    assert embedding.body.keys() == {"model", "input"}
    assert len(embedding.body["input"]) == len(found["taught"])
    measured = model.requests[-1].system

    adopt(store, found["run_id"])
    model.requests.clear()
    live = find_judge(store.fresh(), JUDGE.name).live.definition
    assert to_judge(live)(inputs="New?", outputs="A REFUND").value == "no"
    assert [request.system for request in model.requests] == [measured]
    assert measured.count("\nExample\n") == 5
    assert run("memalign", live).definition.instructions.count("\nExample\n") == 5


def test_junk_from_the_reflection_model_is_not_reused(store, model):
    set_up(store)
    model.answer = lambda r: "I cannot." if "guideline_text" in r.user else scripted(r)
    with pytest.raises(SamepageError, match="gave no usable reply"):
        align(store, JUDGE.name, optimizer="memalign", embedding_model="openai:/embedder")
    model.answer = scripted
    assert align(store, JUDGE.name, optimizer="memalign", embedding_model="openai:/embedder").changed


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("reply", [refusal(401, "Revoked."), refusal(400, "Too long."), ""])
def test_a_failing_reflection_model_is_never_a_success(model, name, reply):
    model.answer = lambda r: sampling(r) if is_verdict(r) or "input" in r.body else reply
    with pytest.raises(SamepageError, match=r"refused the key|no usable reply"):
        run(name, ask=remembering())


def test_gepa_fails_on_reflections_that_it_cannot_read_and_on_a_failing_judge(model):
    model.answer = lambda request: scripted(request) if is_verdict(request) else "I cannot."
    with pytest.raises(SamepageError, match="could read no reply"):
        run("gepa")
    model.answer = lambda request: "Not JSON."
    with pytest.raises(SamepageError, match="failed on most"):
        run("gepa")


@pytest.mark.parametrize("name", NAMES)
def test_cancelling_stops_the_calls_and_the_threads(model, name):
    model.answer, asked = sampling, []

    def ask(*arguments):
        asked.append(arguments)
        if len(asked) == 2:
            raise Cancelled
        return faults.ask(*arguments)

    with pytest.raises(Cancelled):
        run(name, ask=ask)
    deadline = time.monotonic() + 30
    while any("work_aside" in thread.name for thread in threading.enumerate()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    assert len(asked) == 2


@pytest.mark.parametrize("text", ["Judge it.", "Judge {{ outputs }} and {{ trace }}.", "Greet {{ name }}."])
def test_a_rewritten_judge_reads_what_the_raters_saw(text):
    from alignment.optimizers.from_mlflow.searches import _rewritten

    judge = replace(JUDGE, instructions=f"{PASSAGES_LINE}\n{JUDGE.instructions}")
    rewritten = _rewritten(judge, text)
    assert rewritten.reads == judge.reads
    assert text[:5] in to_judge(rewritten).instructions


@pytest.mark.parametrize(
    ("optimizer", "models", "message"),
    [
        ("memalign", {}, "--embedding-model"),
        ("memalign", {"embedding_model": "anthropic:/claude"}, "cannot give embeddings"),
        ("gepa", {"reflection_model": "bare-name"}, "is not a model"),
        ("guidelines", {"reflection_model": "local:/google/flan-t5-base"}, "cannot write"),
        ("simba", {"reflection_model": "anthropic:/claude"}, "ANTHROPIC_API_KEY"),
        ("head", {}, "Choose: guidelines, memalign, gepa, simba"),
    ],
)
def test_settings_that_cannot_work_are_refused_before_any_call(optimizer, models, message):
    with pytest.raises(SamepageError, match=message):
        choose(JUDGE, optimizer, **models)


def test_a_dspy_on_which_memalign_learns_nothing_is_refused(monkeypatch):
    monkeypatch.setattr("alignment.optimizers.catalog.version", lambda name: "3.5.1")
    with pytest.raises(SamepageError, match="extra `optimizers`"):
        choose(JUDGE, "gepa")
