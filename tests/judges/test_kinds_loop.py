"""Each shape of built-in, template variable and value type, through align, adopt, reload and a verdict."""

from dataclasses import replace
from itertools import count, islice
from typing import Literal

import pytest
from mlflow.genai.judges import make_judge
from mlflow.genai.scorers import get_scorer

from alignment.aligning.aligning import align
from alignment.domain.readiness import MIN_TEACH
from alignment.domain.sides import Side, side_of_group
from alignment.judge_management.export_and_import import export_judge
from alignment.judges.builtin_as_prompt import restated
from alignment.judges.builtins import BUILTINS
from alignment.judges.convert import definition_of, to_judge
from alignment.judges.definition import LEARNED_HEADING
from alignment.judges.stored import load_judge
from alignment.judging.judges import create_judge, draft_builtin, find_judge, suits
from alignment.review.adopting import adopt
from tests.support import faults
from tests.support.kinds import MODEL, add, answering, register, turn
from tests.support.scenario import RULE

TEMPLATES = {
    "as_bool": ("Is {{ outputs }} fine?", bool, True, False),
    "as_int": ("Rate {{ outputs }} for {{ inputs }} from 1 to 5.", int, 5, 1),
    "as_float": ("How close is {{ outputs }} to {{ expectations }}?", float, 0.9, 0.1),
    "by_trace": ("Did the app in {{ trace }} do well?", Literal["good", "poor", "odd"], "good", "poor"),
    "by_conversation": ("Does {{ conversation }} meet {{ expectations }}?", Literal[1, 2, 3], 3, 1),
}
# One built-in for each thing that a judge can read, kind of scale, and way that its prompt is made.
SHAPES = (
    "Guidelines",
    "Correctness",
    "RetrievalGroundedness",
    "ToolCallCorrectness",
    "Fluency",
    "UserFrustration",
    "KnowledgeRetention",
    "ConversationalToolCallEfficiency",
)
ANSWERS = {
    **{entry.name: (entry.scale.values[0], entry.scale.negatives[0]) for entry in BUILTINS.values()},
    **{name: tuple(rest[2:]) for name, rest in TEMPLATES.items()},
}


def add_labelled(store, name):
    """Add one-turn conversations labelled for the judge. Give the id of a refund that is not labelled."""

    def on(side):
        return (n for n in count() if side_of_group(f"conversation:c{n}") is side)

    turns = []
    for place, n in enumerate([*islice(on(Side.TEACH), MIN_TEACH), *islice(on(Side.HELD_OUT), 4)]):
        labels = [(name, ANSWERS[name][place % 2])]
        turns.append(turn(store, n, "A refund." if place % 2 else "Here is how.", labels, f"c{n}"))
    return add(store, *turns, turn(store, 999, "A refund.", conversation="new"))[-1]


def create_builtin(store, builtin):
    guidelines = ["Be {{ kind }}."] * BUILTINS[builtin].takes_guidelines
    create_judge(store, draft_builtin(builtin, MODEL, guidelines=guidelines))


def go_round(store, model, name, tmp_path, monkeypatch):
    new_trace = add_labelled(store, name)
    good, bad = ANSWERS[name]
    model.answer = answering(good, bad)
    before = find_judge(store, name)

    alignment = align(store, name)
    assert [(row.original.value, row.aligned.value) for row in alignment.rows] == [
        (good, row.value) for row in alignment.rows
    ]
    assert len(alignment.rows) == 4
    assert adopt(store, alignment.run_id) == 2

    after = find_judge(store, name)
    assert (after.reads, after.scale, after.question.text) == (
        before.reads,
        before.scale,
        before.question.text,
    )
    assert after.live.definition.digest == alignment.candidate.digest
    reloaded = get_scorer(name=name, experiment_id=store.experiment_id)
    assert type(reloaded).__name__ == "InstructionsJudge" and RULE in reloaded.instructions

    # The snippet is plain MLflow, and the scripted model fails a refund only if it is sent the rule.
    exported = export_judge(store, name)
    (tmp_path / exported.file_name).write_text(exported.text)
    monkeypatch.chdir(tmp_path)
    ran = {"TRACE_ID": new_trace, "SESSION_ID": "new", "EXPERIMENT_ID": store.experiment_id}
    exec(exported.snippet, ran)
    assert (ran["feedback"].name, ran["feedback"].value) == (name, bad)
    assert type(ran["judge"]) is type(reloaded) and ran["judge"].instructions == reloaded.instructions


@pytest.mark.parametrize(
    ("builtin", "optimizer"),
    [("RetrievalRelevance", "gepa"), ("ToolCallCorrectness", "memalign"), ("UserFrustration", "memalign")],
)
def test_mlflows_optimizers_teach_builtins_too(store, model, builtin, optimizer):
    pytest.importorskip("dspy")
    entry = BUILTINS[builtin]
    add_labelled(store, entry.name)
    create_builtin(store, builtin)
    judging = answering(*ANSWERS[entry.name])

    def answer(request):
        if request.path.endswith("/embeddings"):
            return faults.scripted(request)
        return faults.reflection(request, [RULE]) if request.body["model"] == "writer" else judging(request)

    model.answer = answer
    found = align(
        store, entry.name, optimizer=optimizer, reflection_model="openai:/writer", embedding_model="openai:/e"
    )
    assert RULE in found.candidate.instructions
    assert found.candidate.reads == found.original.reads
    assert [row.aligned.value for row in found.rows] == [row.value for row in found.rows]


@pytest.mark.parametrize("builtin", BUILTINS)
def test_each_builtin_and_what_it_learns_load_as_they_were_stored(builtin):
    draft = draft_builtin(builtin, MODEL, guidelines=["Be {{ kind }}."] * BUILTINS[builtin].takes_guidelines)
    original, base = draft.live.definition, restated(draft.live.definition)
    learned = replace(base, instructions=base.instructions + LEARNED_HEADING + RULE)
    for definition, kind in ((original, builtin), (learned, "InstructionsJudge")):
        judge = load_judge(to_judge(definition).model_dump())
        loaded = definition_of(judge)
        assert (type(judge).__name__, loaded.digest, loaded.reads) == (kind, definition.digest, draft.reads)
        assert suits(draft.question, loaded)


@pytest.mark.parametrize("builtin", SHAPES)
def test_a_builtin_learns_and_runs_in_plain_mlflow(store, model, builtin, tmp_path, monkeypatch):
    entry = BUILTINS[builtin]
    create_builtin(store, builtin)
    assert type(get_scorer(name=entry.name, experiment_id=store.experiment_id)).__name__ == builtin
    go_round(store, model, entry.name, tmp_path, monkeypatch)


@pytest.mark.parametrize("name", TEMPLATES)
def test_a_judge_made_in_mlflow_learns_and_runs_there(store, model, name, tmp_path, monkeypatch):
    instructions, value_type, *_ = TEMPLATES[name]
    register(store, make_judge(name, instructions, MODEL, feedback_value_type=value_type))
    go_round(store, model, name, tmp_path, monkeypatch)
