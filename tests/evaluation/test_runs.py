"""Datasets, runs, comparisons and the gate, on a real store."""

import json
import time
from contextlib import contextmanager

import mlflow
import pytest
from click.testing import CliRunner
from mlflow.genai.scorers import Safety, scorer

import alignment
from alignment.cli import main
from alignment.domain.dataset import Example
from alignment.errors import SamepageError
from alignment.evaluation import summary
from alignment.evaluation.datasets import merge_records, remove_records
from alignment.judging.judges import find_judge
from alignment.judging.noise import measure_noise
from alignment.labeling import saving, sessions
from alignment.labeling.session_plan import SessionPlan, TraceChoice
from alignment.store import index
from alignment.store.traces import load_trace_info
from tests.support import scenario
from tests.support.model_server import refusal, verdict
from tests.support.scenario import JUDGE
from tests.support.traces import add_traces


def add_questions(store, count=4, name="d"):
    records = [Example({"question": f"Q{n}"}, {"expected_facts": [f"fact {n}"]}) for n in range(count)]
    merge_records(store, name, records)


def knowing(*known):
    return lambda question: f"fact {question[1:]}" if int(question[1:]) in known else "Go away."


def run(store, *arguments):
    place = ["--tracking-uri", store.uri, "--experiment-id", store.experiment_id]
    return CliRunner().invoke(main, [*map(str, arguments), *place], catch_exceptions=False)


def test_a_sync_merges_only_its_sessions_expectations(store, model):
    scenario.set_up(store, model, count=0)
    judge = find_judge(store, JUDGE)
    old, new, foreign = add_traces(store, [{"inputs": {"q": n}, "outputs": f"A{n}"} for n in range(3)])
    kept = {"expected_facts": ["stale"], "guidelines": ["Be brief"]}
    merge_records(store, "d", [Example({"q": 0}, kept, "Mine"), Example({"q": 9})])
    sessions.start_session(store, SessionPlan("week 1", (JUDGE,), ("rater_1",)))
    for trace, rater in ((old, "rater_1"), (new, "rater_1"), (foreign, "rater_2")):
        saving.save_expectation(store, judge, trace, rater, "expected_facts", "fresh")
    before = alignment.load_dataset(store, "d").version

    assert alignment.sync_dataset(store, "d", session="week 1", preview=True).summary == (
        "1 added, 1 changed, 1 untouched"
    )
    assert alignment.load_dataset(store, "d").version == before
    alignment.sync_dataset(store, "d", session="week 1")
    alignment.add_to_dataset(store, "d", foreign)

    dataset = alignment.load_dataset(store, "d")
    assert {r.inputs["q"]: (r.expectations, r.outputs, r.kind, r.trace_id) for r in dataset.records} == {
        0: ({"expected_facts": ["fresh"], "guidelines": ["Be brief"]}, "Mine", "representative", None),
        1: ({"expected_facts": ["fresh"]}, "A1", "representative", new),
        2: ({"expected_facts": ["fresh"]}, "A2", "known_failure", foreign),
        9: ({}, None, "representative", None),
    }
    assert dataset.missing_kinds == ["adversarial", "boundary"]
    remove_records(store, "d", [Example({"q": q}).key for q in (9, 1)])
    assert {r.inputs["q"] for r in alignment.load_dataset(store, "d").records} == {0, 2}


def test_a_run_is_mlflows_pays_once_and_stays_out_of_labeling(store, model):
    traffic = scenario.set_up(store, model, count=2)
    add_questions(store)
    first = alignment.evaluate(store, "d", app=knowing(0, 1, 2), judges=[JUDGE], checks=["facts"])
    assert len(model.requests) == 4
    second = alignment.evaluate(store, "d", app=knowing(1, 2, 3), judges=[JUDGE], checks=["facts"])
    assert len(model.requests) == 6

    logged = store.client.get_run(first.run.run_id)
    assert logged.data.metrics == {"facts/mean": 0.75, f"{JUDGE}/mean": 0.75}
    assert logged.data.tags["mlflow.runType"] == "genai_evaluate"
    [used] = logged.inputs.dataset_inputs
    assert (used.dataset.name, used.dataset.digest) == ("d", alignment.load_dataset(store, "d").version)
    notes = load_trace_info(store, first.rows[0].trace_id).assessments
    assert sorted(note.name for note in notes) == [JUDGE, "expected_facts", "facts"]
    assert summary.validation(store, first.column(JUDGE)) == "not validated"

    assert {t.trace_id for name in (None, JUDGE) for t in index.trace_infos(store, name)} == set(traffic)
    chosen = sessions.chosen_among(store, TraceChoice(run_id=first.run.run_id), index.trace_infos(store))
    assert {trace.trace_id for trace in chosen} == {row.trace_id for row in first.rows}

    found = json.loads(run(store, "compare", first.run.run_id, second.run.run_id, "--json").stdout)["scorers"]
    assert {name: (v["improved"], v["regressed"], v["finding"]) for name, v in found.items()} == {
        "facts": (1, 1, "inconclusive"),
        JUDGE: (1, 1, "inconclusive"),
    }


def test_stored_traces_keep_their_labels_from_scorers_and_a_rerun_takes_only_inputs(store, model):
    traces = scenario.set_up(store, model, count=5)
    alignment.score(store, JUDGE)
    paid, seen = len(model.requests), []

    @scorer
    def nosy(trace):
        seen.extend(trace.info.assessments)
        return True

    stored = alignment.evaluate(store, alignment.Traces(), stored=True, judges=[JUDGE], scorers=[nosy])
    assert {row.trace_id for row in stored.rows} == set(traces)
    assert (seen, len(model.requests)) == ([], paid)
    assert sum(bool(row.failures) for row in stored.rows) == 1
    assert summary.p95_seconds(stored) is None

    again = alignment.evaluate(store, alignment.Traces(), app=lambda question: "Here.", judges=[JUDGE])
    assert all("Here." in each.user and "reply 00" not in each.user for each in model.requests[paid:])
    change = alignment.compare_runs(store, stored.run.run_id, again.run.run_id).changes[JUDGE]
    assert (len(change.improved), len(change.regressed), change.noise_text) == (1, 0, "not measured")


def test_a_stored_answer_keeps_the_passages_of_its_trace(store):
    row = {"inputs": "Fee?", "outputs": "Free.", "passages": ["The fee is €29."]}
    [trace] = add_traces(store, [row])
    alignment.add_to_dataset(store, "d", trace)
    merge_records(store, "d", [Example({"input": "Fee?"}, {"expected_facts": ["€29"]})])
    found = alignment.evaluate(store, "d", stored=True, checks=["facts", "found_passages"])
    [diagnosis] = summary.diagnoses(store, found, found.rows).values()
    assert (found.rows[0].failures, diagnosis.stage) == (["facts"], "generation")
    assert not load_trace_info(store, trace).assessments


def test_errors_are_never_fails_and_too_many_fail_the_gate(store, model, tmp_path):
    scenario.set_up(store, model, count=0)
    model.answer = lambda request: verdict("banana" if "Q1" in request.user else "yes")
    add_questions(store)
    (tmp_path / "own.py").write_text(
        "import mlflow\n"
        "from mlflow.genai.scorers import Scorer, scorer\n"
        "print('loading')\n"
        "def answer(question):\n"
        "    return str(1 / int(question[1:]))\n"
        "@scorer(pass_if=lambda size: size < 5)\n"
        "def short(outputs):\n"
        "    return len(outputs)\n"
        "class Picky(Scorer):\n"
        "    name: str = 'picky'\n"
        "    def __call__(self, inputs):\n"
        "        return {'Q1': True, 'Q3': True}[inputs['question']]\n"
    )
    own = ["--app", f"{tmp_path}/own.py:answer", "--scorers", tmp_path / "own.py"]
    data = json.loads(
        run(store, "evaluate", "d", *own, "--judge", JUDGE, "--name", "<b>a|b", "--json").stdout
    )
    counts = {name: (v["estimate"]["value"], v["n"], v["errors"]) for name, v in data["scorers"].items()}
    assert counts == {"picky": (1, 2, 1), "short": (2 / 3, 3, 0), JUDGE: (1, 2, 1)}
    assert data["app_errors"] == 1

    limits, page = tmp_path / "gate.toml", tmp_path / "summary.md"
    limits.write_text("[at_least]\npicky = 1")
    assert run(store, "gate", limits, "<b>a|b", "--summary", page).exit_code == 1
    assert "| share with errors | at most 0.05 | 0.75 | **missed** |" in page.read_text()
    assert r"### \<b\>a\|b: eliminated" in page.read_text()
    limits.write_text("max_errors = 0.75\n[at_least]\npicky = 1")
    assert run(store, "gate", limits, data["run_id"]).exit_code == 0


def test_what_cannot_work_is_refused_before_anything_is_spent(store, model):
    for name, reads in (("grounded", ["reply", "passages"]), ("correct", ["reply", "expectations"])):
        alignment.create_judge(store, alignment.draft_judge(name, "Good?", reads=reads, model="openai:/x"))
    merge_records(store, "d", [Example({"question": f"Q{n}"}, outputs="A") for n in range(22)])
    calls = []

    def app(question):
        calls.append(question)
        return "A"

    odd = scorer(lambda outputs: 1, name="odd")
    odd.aggregations = ["p99"]
    for options, message in [
        ({"checks": ["valid_json"]}, "Choose one"),
        ({"app": app}, "at least one check"),
        (
            {"app": lambda query: calls.append(query), "checks": ["valid_json"]},
            r"takes \(query\).*are \(question\)",
        ),
        ({"app": app, "judges": ["correct"]}, "reads the expectations, which none"),
        ({"stored": True, "judges": ["grounded"]}, "reads the passages, which none"),
        ({"app": app, "checks": ["facts"]}, "applies to none"),
        ({"app": app, "scorers": [odd]}, "asks for 'p99'"),
        ({"app": app, "scorers": [Safety()]}, "Give 'safety' a model"),
        ({"app": app, "scorers": [Safety(model="gpt-4")]}, "PROVIDER:/NAME"),
        ({"app": "http://127.0.0.1/v1", "checks": ["valid_json"]}, "does not name an app"),
    ]:
        with pytest.raises(SamepageError, match=message):
            alignment.evaluate(store, "d", **options)
    assert not calls

    with pytest.raises(SamepageError, match="reads the passages, which none of 20"):
        alignment.evaluate(store, "d", app=app, judges=["grounded"])
    assert (len(calls), model.requests) == (20, [])


def test_a_dead_model_ends_the_run_and_its_verdicts_are_kept(store, model):
    scenario.set_up(store, model, count=6)

    def dying(request):
        if "reply 0005" not in request.user:
            return verdict("yes")
        time.sleep(1)
        return refusal(401, "The key expired.")

    model.answer = dying
    with pytest.raises(SamepageError, match="refused the key"):
        alignment.evaluate(store, alignment.Traces(), stored=True, judges=[JUDGE])
    assert json.loads(run(store, "runs", "--json").stdout) == {"runs": []}
    model.answer = lambda request: verdict("yes")
    alignment.evaluate(store, alignment.Traces(), stored=True, judges=[JUDGE])
    assert len(model.requests) == 7


def test_other_data_or_another_judge_is_not_ranked(store, model):
    scenario.set_up(store, model, count=40)
    add_questions(store, 2)
    options = {"app": knowing(0), "judges": [JUDGE], "checks": ["facts"]}
    alignment.evaluate(store, "d", name="a", **options)
    measure_noise(store, JUDGE, repeats=2)
    assert alignment.compare_runs(store, "a", "a").changes[JUDGE].floor == 0

    alignment.adopt(store, alignment.align(store, JUDGE, optimizer="guidelines").run_id)
    second = alignment.evaluate(store, "d", name="b", **options)
    assert summary.validation(store, second.column(JUDGE)).startswith("agrees with the experts on 100%")
    changes = alignment.compare_runs(store, "a", "b").changes
    assert (changes["facts"].finding, changes[JUDGE].finding) == ("inconclusive", "not_ranked")
    assert "version 1 and version 2" in changes[JUDGE].why_not_ranked

    merge_records(
        store, "d", [Example({"question": "Q0"}, {"expected_facts": ["x"]}), Example({"question": "Q7"})]
    )
    alignment.evaluate(store, "d", name="c", **options)
    found = alignment.compare_runs(store, "b", "c")
    assert "1 record only in “c”, 1 record with other expectations" in found.headline
    assert {change.finding for change in found.changes.values()} == {"not_ranked"}


@contextmanager
def plain_run(store, name):
    store.activate()
    with mlflow.start_run(experiment_id=store.experiment_id, run_name=name):
        yield


def test_runs_of_plain_mlflow_are_paired_by_their_inputs(store, monkeypatch):
    monkeypatch.setenv("MLFLOW_EXPERIMENT_ID", store.experiment_id)
    monkeypatch.setenv("MLFLOW_GENAI_EVAL_SCORER_RATE_LIMIT", "0")

    @scorer
    def right(outputs):
        return "yes" if outputs == "right" else "no"

    @scorer
    def size(inputs, outputs):
        return len(outputs) + inputs["q"]

    for name, order in (("no", range(10)), ("right", range(9, -1, -1))):
        with plain_run(store, name):
            rows = [{"inputs": {"q": n, "model": name}, "outputs": name} for n in order]
            mlflow.genai.evaluate(data=rows, scorers=[right, size])
    printed = run(store, "compare", "no", "right", "--lower-is-better", "size", "--json").stdout
    found = {
        k: (v["improved"], v["regressed"], v["finding"]) for k, v in json.loads(printed)["scorers"].items()
    }
    assert found == {"right": (10, 0, "better"), "size": (0, 10, "worse")}
    assert summary.p95_seconds(alignment.load_evaluation(store, "no")) is None


def test_repeated_inputs_pair_by_rank_and_a_run_is_not_its_own_baseline(store, monkeypatch, tmp_path):
    monkeypatch.setenv("MLFLOW_EXPERIMENT_ID", store.experiment_id)
    monkeypatch.setenv("MLFLOW_GENAI_EVAL_SCORER_RATE_LIMIT", "0")

    @scorer
    def size(outputs):
        return outputs["n"]

    @scorer
    def even(outputs):
        return 6 % outputs["n"] == 0 and outputs["n"] % 2 == 0  # It raises on 0.

    for name, numbers in (("old", [0, 1, 2, 3, 4, 5]), ("new", [6, 4, 3, 2, 1, 0])):
        with plain_run(store, name):
            rows = [{"inputs": {"q": "same"}, "outputs": {"n": n}} for n in numbers]
            mlflow.genai.evaluate(data=rows, scorers=[size, even])
    changes = alignment.compare_runs(store, "old", "new").changes
    found = {k: (len(each.improved), len(each.regressed), each.after.n) for k, each in changes.items()}
    assert found == {"size": (1, 0, 6), "even": (1, 0, 5)}
    (tmp_path / "gate.toml").write_text("max_regressed = 0")
    with pytest.raises(SamepageError, match="its own baseline"):
        alignment.gate(store, tmp_path / "gate.toml", ["new"], baseline="new")


def test_thresholds_eliminate_and_then_the_objective_ranks(store, tmp_path):
    for name in ("dense", "mixture", "huge", "unsized", "poor"):
        app = knowing(0) if name == "poor" else knowing(0, 1)
        answers = [Example({"q": n}, {"expected_facts": [f"fact {n}"]}, app(f"Q{n}")) for n in range(2)]
        merge_records(store, "d", answers)
        alignment.evaluate(store, "d", stored=True, checks=["facts"], name=name)
    sizes = """
        [at_least]
        facts = 0.51
        [candidates]
        dense = {total_parameters = 32, bits = 8}
        mixture = {total_parameters = 47, active_parameters = 13, bits = 8}
        huge = {total_parameters = 48.01, active_parameters = 3, bits = 8}
        poor = {total_parameters = 1}
    """

    def decide(head, *names, **options):
        (tmp_path / "gate.toml").write_text(head + sizes)
        return alignment.gate(store, tmp_path / "gate.toml", names, **options)

    found = decide(
        'max_memory_gb = 48\nobjective = "throughput"', "poor", "huge", "unsized", "dense", "mixture"
    )
    assert found.winner.name == "mixture"
    assert {each.name: each.why_it_fell[:1] for each in found.contenders} == {
        "mixture": [],
        "dense": [],
        "huge": ["memory (GB): 48.01, but must be at most 48"],
        "unsized": ["memory (GB): missing, but must be at most 48"],
        "poor": ["facts: 0.5, but must be at least 0.51"],
    }
    assert decide('objective = "memory"', "mixture", "dense").winner.name == "dense"
    assert "tie on facts" in decide('objective = "facts"', "mixture", "dense").headline
    assert not decide("max_cost = 1", "dense").passed
    assert decide("max_regressed = 0", "dense", baseline="poor").passed
    assert (
        "regressed: 1" in decide("max_regressed = 0", "poor", baseline="dense").contenders[0].why_it_fell[1]
    )
