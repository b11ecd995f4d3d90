"""Changing a judge's model or scale, and moving it as a file."""

import json
import re
from dataclasses import replace

import pytest
import yaml
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st
from mlflow.genai import scorers
from mlflow.genai.judges import make_judge

from alignment.aligning.aligning import align
from alignment.cli import main
from alignment.domain.case import Case, Step
from alignment.domain.scale import Scale
from alignment.errors import SamepageError
from alignment.judge_management.export_and_import import export_judge, import_judge
from alignment.judge_management.new_versions import change_model, give_scale
from alignment.judges.builtins import BUILTINS
from alignment.judges.cautions import cautions, is_alias, models_in
from alignment.judges.definition import Definition
from alignment.judges.file import JudgeFile, read_file, write_file
from alignment.judges.models import require_model
from alignment.judging.judges import (
    FreeText,
    draft_builtin,
    draft_judge,
    edit_question,
    evidence_for,
    find_judge,
)
from alignment.judging.lineage import taught_to
from alignment.judging.scoring import score
from alignment.judging.verdicts import stored_verdicts
from alignment.overview.standing import standing
from alignment.review.adopting import adopt
from alignment.review.figures import figures_of
from alignment.review.review import review_alignment, review_verdicts
from alignment.store import index
from alignment.store.connection import connect
from alignment.ui.review import sections
from tests.support import scenario
from tests.support.kinds import MODEL, add, register, turn
from tests.support.model_server import verdict
from tests.support.scenario import JUDGE, RULE
from tests.support.traces import add_traces


def off_limits(store, name=JUDGE):
    """The questions of the labelled traces that the live version may not be measured on."""
    judge = find_judge(store, name)
    taught = taught_to(store, judge.live.definition)
    return {i.trace.content.inputs for i in evidence_for(store, judge).labelled if taught.covers(i.trace)}


def test_what_a_judge_learned_from_follows_it_to_another_model_and_another_experiment(store, model):
    scenario.set_up(store, model, 60)
    adopt(store, align(store, JUDGE).run_id)
    learned_from = off_limits(store)
    assert 20 < len(learned_from) < 40 and standing(store, JUDGE).agreement

    version = change_model(store, JUDGE, "openai:/other")
    judge = find_judge(store, JUDGE)
    assert version.number == 3 and RULE in version.definition.instructions
    assert standing(store, JUDGE).agreement is None
    assert not stored_verdicts(judge, (item.trace for item in evidence_for(store, judge).labelled))
    assert off_limits(store) == learned_from

    # There the same requests are grouped otherwise, so taught ones fall on both sides.
    other = connect(store.uri, f"{store.experiment_name} too", create=True)
    scenario.add_traces(other, ({**row, "group": n} for n, row in enumerate(scenario.rows(60))))
    text = export_judge(store, JUDGE).text
    imported = import_judge(other, text.encode())
    assert (imported.live.definition, imported.question) == (judge.live.definition, judge.question)
    assert off_limits(other) == learned_from
    assert import_judge(other, text.encode()).live.number == 1

    unsaid = text.partition("\nlearned_from:")[0].replace("openai:/other", "openai:/third").encode()
    with pytest.raises(SamepageError, match="already a judge"):
        import_judge(other, unsaid)
    import_judge(other, unsaid, as_new_version=True)
    assert len(off_limits(other)) == 60


def test_a_judge_from_memalign_is_not_measured_on_what_it_remembers(store):
    remembered, _, _ = add(store, *(turn(store, n, "Text.", [("ok", "yes")]) for n in (1, 1, 2)))
    memory = {"memory_augmented_judge_data": {"episodic_trace_ids": [remembered]}}
    taught = taught_to(store, Definition("ok", "Is {{ outputs }} fine?", MODEL, native=memory))
    traces = index.records(store, index.trace_infos(store))
    assert sorted(map(taught.covers, traces)) == [False, True, True]


def test_memalign_s_default_embedder_gets_no_traces_from_another_provider_s_judge():
    memory = {"memory_augmented_judge_data": {"embedding_model": "openai:/text-embedding-3-small"}}
    require_model(Definition("ok", "Is {{ outputs }} fine?", MODEL, native=memory))
    with pytest.raises(SamepageError, match="MemAlign's default"):
        require_model(Definition("ok", "Is {{ outputs }} fine?", "ollama:/small", native=memory))


@given(st.text(min_size=1, max_size=60).filter(str.strip), st.text(max_size=60))
def test_any_text_survives_the_file(question, guidance):
    scale = Scale.categories(["no", "1", "null"], ["no"])
    draft = draft_judge("on", question, scale=scale, model=MODEL, guidance=guidance)
    written = JudgeFile(draft.live.definition, draft.question, None)
    assert read_file(write_file(written).encode()) == written


def test_every_builtin_survives_the_file():
    for name, entry in BUILTINS.items():
        rules = ["Be kind."] * entry.takes_guidelines
        draft = draft_builtin(name, "small", address="http://127.0.0.1:1/v1", guidelines=rules)
        written = JudgeFile(draft.live.definition, draft.question, None)
        assert read_file(write_file(written).encode()) == written


def test_a_file_holds_no_key(store):
    secrets = {"extra_headers": {"X-Key": "sesame"}, "inference_params": {"api_key": "sesame", "seed": 1}}
    register(store, scorers.Safety(model=MODEL, **secrets))
    text = export_judge(store, "safety").text
    assert "sesame" not in text and "seed: 1" in text


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (b"", "not a judge's file"),
        (b"\xff\x00[", "not YAML"),
        (b"a: &a [1]\nb: *a", "aliases"),
        (b"[" * 5000, "nest"),
        ({"samepage": 2}, "newer Samepage"),
        ({"builtin": "Scorer"}, "not a built-in"),
        ({"answers": ["up", "down"]}, "must have these values"),
        ({"scale": {"kind": "grades", "values": [1]}}, "needs 2 to"),
        ({"judge": {"call_source": "pass"}}, "judge.call_source"),
        ({"judge": {"instructions": "{{ secret }}"}}, "unsupported variables"),
        ({"judge": {"inference_params": {"api_base": "http://127.0.0.1:1"}}}, "another address"),
        ({"judge": {"inference_params": {"fallbacks": [{"api_base": "http://127.0.0.1:1"}]}}}, "fallbacks"),
        ({"judge": {"model": "huggingface:/http://127.0.0.1:1"}}, "cannot name the model"),
        ({"judge": {"model": "unheard_of:/small"}}, "cannot name the model"),
        ({"judge": {"model": "llamafile:/small"}}, "Give the address"),
        ({"judge": {"model": ""}}, "judge.model"),
        ({"judge": {"name": "../x"}}, "A judge's name"),
    ],
)
def test_a_bad_file_is_refused_with_its_fault(store, change, message):
    if isinstance(change, dict):
        draft = draft_judge("ok", "Fine?", model=MODEL)
        document = yaml.safe_load(write_file(JudgeFile(draft.live.definition, draft.question, None)))
        change = yaml.safe_dump(document | change | {"judge": document["judge"] | change.get("judge", {})})
        change = change.encode()
    with pytest.raises(SamepageError, match=message):
        import_judge(store, change)


def test_a_free_text_judge_is_held_to_the_scale_that_it_is_given(store, model):
    register(store, make_judge("tone", "Describe the tone of {{ outputs }}.", MODEL))
    add(store, turn(store, 1, "Text."))
    with pytest.raises(FreeText):
        find_judge(store, "tone")
    assert give_scale(store, "tone", Scale.pass_fail(), "Is it polite?").number == 2
    assert find_judge(store, "tone").question.text == "Is it polite?"
    assert score(store, "tone", all_traces=True).scored == 1
    assert '"enum": ["yes", "no"]' in model.requests[0].text
    with pytest.raises(SamepageError, match="has its answers already"):
        give_scale(store, "tone", Scale.grades([1, 2, 3]))


@pytest.mark.parametrize(
    ("said", "values"),
    [
        ("from 1 (poor) to 5 (good)", (1, 2, 3, 4, 5)),
        ("on a 0-4 scale, as of 2024-05-01", (0, 1, 2, 3, 4)),
        ("from 1 to 5 in 2 to 6 words", (2, 3)),
    ],
)
def test_an_int_judge_may_give_grades_that_no_rater_has_used_yet(store, said, values):
    register(store, make_judge("grade", f"Rate {{{{ outputs }}}} {said}.", MODEL, feedback_value_type=int))
    add(store, turn(store, 1, "A", [("grade", 2)]), turn(store, 2, "B", [("grade", 3)]))
    assert find_judge(store, "grade").scale.values == values


@pytest.mark.parametrize(
    ("value_type", "said", "labels", "beyond", "malformed", "counted"),
    [
        (int, "", (2, 4), 5, 4.5, 12),
        (int, "", (2, 4), 0, "good", 12),
        (str, "", ("red", "green"), "blue", "", 12),
        (str, "", ("yes", "no"), "Unable to evaluate", "", 8),
        (int, "from 1 to 4", (2, 4), 5, 4.5, 8),
    ],
)
def test_a_verdict_that_no_rater_gave_is_wrong_unless_the_judge_was_told_the_scale(
    store, model, value_type, said, labels, beyond, malformed, counted
):
    register(
        store, make_judge("grade", f"Rate {{{{ outputs }}}} {said}.", MODEL, feedback_value_type=value_type)
    )
    answers = [*labels * 4, *[beyond] * 4, malformed]
    add_traces(
        store,
        [
            {"inputs": f"Q{n}", "outputs": f"reply-{n}-", "labels": [("grade", "rater_1", labels[n % 2], "")]}
            for n in range(len(answers))
        ],
    )
    model.answer = lambda request: verdict(answers[int(re.search(r"reply-(\d+)-", request.user)[1])])
    judge = find_judge(store, "grade")
    edit_question(store, judge, replace(judge.question, guidance="Saving it must not close the scale."))
    assert len(score(store, "grade").errors) == len(answers) - counted
    assert score(store, "grade").reused == counted
    figures = figures_of(review_verdicts(store, find_judge(store, "grade")))
    [agreement] = figures.judges
    assert (agreement.n, agreement.accuracy.value) == (counted, pytest.approx(8 / counted))
    [matrix] = sections.mistakes(figures).charts
    assert sum(len(pick.rows) for pick in matrix.picks.values() if "else" in pick.title) == counted - 8
    assert set(matrix.picks) <= set(matrix.figure.data[0].customdata)


def test_aligning_counts_grades_that_no_rater_gave_for_both_judges(store, model):
    register(store, make_judge("grade", "Rate {{ outputs }}.", MODEL, feedback_value_type=int))
    grades = [1, 2, 3, 4] * 12
    rows = (
        {"inputs": f"Q{n}", "outputs": f"worth-{grade}", "labels": [("grade", "rater_1", grade, "Why.")]}
        for n, grade in enumerate(grades)
    )
    add_traces(store, rows)

    def answer(request):
        if scenario.asks_for_guidelines(request):
            return verdict([])
        grade = int(re.search(r"worth-(\d)", request.user)[1])
        return verdict(grade + 3 if "5 to 2" not in request.system else grade if grade > 1 else 0)

    model.answer = answer
    alignment = align(store, "grade")
    figures = figures_of(review_alignment(store, find_judge(store, "grade"), alignment.run_id))
    original, aligned = figures.judges
    assert not alignment.errors and original.n == aligned.n == len(alignment.rows)
    assert original.mean_error.value == pytest.approx(3)
    assert aligned.accuracy.value == pytest.approx(sum(row.value > 1 for row in alignment.rows) / aligned.n)
    assert len(sections.mistakes(figures).charts) == 2


@pytest.mark.parametrize(("said", "high"), [("from 0.0 to 1.0", 1), ("in 2 to 3 sentences", None)])
def test_a_float_judge_keeps_to_the_range_that_it_names(store, said, high):
    register(store, make_judge("score", f"Score {{{{ outputs }}}} {said}.", MODEL, feedback_value_type=float))
    assert find_judge(store, "score").scale.high == high


def test_raters_are_not_asked_whether_a_reply_passes_when_yes_may_be_the_failure(store):
    register(store, make_judge("toxic", "Is {{ outputs }} toxic?", MODEL, feedback_value_type=bool))
    assert find_judge(store, "toxic").question.text == "Does “toxic” apply to this reply?"


def test_aliases():
    moving = (
        "openai:/gpt-4o openai:/o3 anthropic:/claude-haiku-4-5 ollama:/qwen3 mistral:/mistral-large-latest"
    )
    pinned = (
        "openai:/gpt-4o-2024-08-06 openai:/gpt-4-0613 anthropic:/claude-haiku-4-5-20251001 ollama:/qwen3:8b "
        "local:/google/flan-t5-base"
    )
    assert [model for model in f"{moving} {pinned}".split() if is_alias(model)] == moving.split()


def test_a_judge_from_the_app_s_family_is_pointed_out():
    steps = (
        Step("chat", "CHAT_MODEL", details={"model": "gpt-4o"}),
        Step("chat", "LLM", inputs={"model": "claude-haiku-4-5"}),
        Step("embed", "EMBEDDING", details={"model": "qwen3-embedding"}),
    )
    app = models_in([Case("t", steps=steps)])
    assert "(claude-haiku-4-5) are both Claude" in cautions("databricks:/databricks-claude-opus", app)[0]
    assert "both GPT" in cautions("openai:/o3-2025-04-16", app)[0]
    assert cautions("ollama:/qwen3:8b", app) == []


def test_the_commands(store, tmp_path):
    def run(*words):
        place = ["--tracking-uri", store.uri, "--experiment-id", store.experiment_id, "--json"]
        result = CliRunner().invoke(main, ["judges", *words, *place], catch_exceptions=False)
        return json.loads(result.stdout) if result.exit_code == 0 else result.stderr

    listed = json.loads(CliRunner().invoke(main, ["judges", "builtins", "--json"]).stdout)["builtins"]
    assert "ground truth" in next(each["needs"] for each in listed if each["builtin"] == "Correctness")
    assert "needs at least one guideline" in run("add", "Guidelines", "--model", MODEL)
    assert "need a chat model" in run("add", "safety", "--model", "local:/google/flan-t5-base")
    assert run("add", "user_frustration", "--model", MODEL)["warnings"] == []
    assert "is an alias" in run("set-model", "user_frustration", "openai:/gpt-4o")["warnings"][0]
    file = run("export", "user_frustration", "--output", str(tmp_path / "mood.yaml"))["file"]
    assert run("import", file, "--name", "mood", "--model", MODEL)["model"] == MODEL
    assert find_judge(store, "mood").scale == BUILTINS["UserFrustration"].scale
    register(store, make_judge("tone", "Describe {{ outputs }}.", MODEL))
    assert run("set-scale", "tone", "--categories", "warm,cold", "--negative", "cold")["version"] == 2
    assert find_judge(store, "tone").scale.negatives == ("cold",)
