"""What each kind of judge is sent, and what it is never sent."""

from dataclasses import replace

import pytest
from mlflow.genai import scorers
from mlflow.genai.judges import make_judge
from mlflow.genai.judges.tools import list_judge_tools

from alignment.aligning.aligning import align
from alignment.aligning.readiness import readiness
from alignment.domain.case import Case, Part, Passage, ToolCall
from alignment.domain.records import HUMAN, Assessment
from alignment.domain.sides import Side, side_of_group
from alignment.errors import SamepageError
from alignment.judge_management.new_versions import change_model
from alignment.judges.builtin_as_prompt import restated
from alignment.judges.builtins import BUILTINS
from alignment.judges.convert import to_judge
from alignment.judges.runner import run_judge
from alignment.judging.judges import create_judge, draft_builtin, draft_judge, evidence_for, find_judge
from alignment.judging.scoring import score
from alignment.labeling.assignment import Assignment
from alignment.labeling.selection import select_traces
from alignment.progress import silent
from alignment.review.adopting import adopt
from alignment.store import index, registry
from alignment.store.assessments import assessment_id_for, write_assessment
from alignment.store.spans import _made_spans
from alignment.store.traces import load_judge_inputs
from alignment.ui.trace_view import trace_html
from tests.support import scenario
from tests.support.kinds import MODEL, add, answering, numbers_in, register, tool_calls, tool_results, turn
from tests.support.model_server import ModelServer, verdict

LABEL_WORDS = ("rater_1", "Because of")
MARKS = {
    Part.REQUEST: "Question 0001",
    Part.REPLY: "reply 0001",
    Part.PASSAGES: "passage 0001",
    Part.TOOLS: "call 0001",
}


def builtin(kind, model=MODEL, **options):
    return draft_builtin(kind, model, guidelines=["Be kind."] * BUILTINS[kind].takes_guidelines, **options)


def ask(store, judge, trace_id, definition=None):
    judge_inputs = load_judge_inputs(store, [trace_id], judge.reads)
    [(_, answer)] = run_judge(
        definition or judge.live.definition, judge.scale, judge_inputs, silent, lambda: None
    )
    return answer


def test_a_builtin_and_its_restatement_are_sent_just_what_raters_are_told_that_it_reads(store, model):
    [trace_id] = add(store, turn(store, 1, "Text.", conversation="c"))
    for name, entry in BUILTINS.items():
        judge = builtin(name)
        reads = judge.reads | ({Part.REQUEST, Part.REPLY} if Part.CONVERSATION in judge.reads else set())
        model.answer = answering(entry.scale.values[0])
        for definition in (judge.live.definition, restated(judge.live.definition)):
            model.requests.clear()
            answer = ask(store, judge, trace_id, definition)
            assert answer.value == entry.scale.values[0], name
            sent = model.requests[-1].text
            assert answer.input_tokens == sum(len(r.text) // 4 for r in model.requests), name
            assert {part for part, mark in MARKS.items() if mark in sent} == reads & MARKS.keys(), name
            assert "Expected 0001" in sent or Part.REFERENCE not in reads
            assert "Be brief 0001" in sent or Part.RULES not in reads
            assert ("Be kind." in sent) == ("Be kind." in judge.question.guidance) == entry.takes_guidelines


def test_raters_of_a_tool_judge_see_the_calls_unfolded():
    case = Case("t", "Ask", "Reply", tool_calls=(ToolCall("look_up", {"about": "cats"}),))
    assert 'aria-label="Tools used"' in trace_html(case, BUILTINS["ToolCallEfficiency"].reads)
    assert 'aria-label="Tools used"' not in trace_html(case, BUILTINS["Safety"].reads)


@pytest.mark.parametrize(
    ("name", "missing", "changes"),
    [
        ("RetrievalSufficiency", "reference answer", {"expectations": {"tone": "warm"}}),
        ("ExpectationsGuidelines", "guidelines", {"expectations": {"expected_response": "x"}}),
        ("RetrievalGroundedness", "passages", {"passages": None}),
        ("ToolCallCorrectness", "tools", {"tool_calls": (), "expectations": {}}),
        ("UserFrustration", "conversation", {}),
    ],
)
def test_a_trace_without_what_a_builtin_needs_is_not_scored(store, model, name, missing, changes):
    judge = create_judge(store, builtin(name))
    [trace_id] = add(store, turn(store, 1, "Text.", **changes))
    scored = score(store, judge.name, all_traces=True)
    assert scored.errors == {trace_id: f"The trace has no {missing}, which the judge reads."}
    assert not model.requests


@pytest.mark.parametrize(
    ("said", "expected"),
    [("yes no", "yes"), ("yes no no", "no"), ("no", "no"), ("", "no"), ("yes yes maybe", None)],
)
def test_half_of_the_passages_must_be_relevant(store, model, said, expected):
    passages = tuple(Passage(f"say:{word}:") for word in said.split())
    [trace_id] = add(store, turn(store, 1, "Text.", passages=passages))
    model.answer = lambda request: verdict(request.user.split("say:")[1].split(":")[0])
    answer = ask(store, builtin("RetrievalRelevance"), trace_id)
    assert (answer.value, bool(answer.error)) == (expected, expected is None)
    assert len(model.requests) == len(passages)
    assert answer.input_tokens == sum(len(request.text) // 4 for request in model.requests)


def with_searches(store, *found):
    new = turn(store, 1, "Text.", tool_calls=())
    root, search = _made_spans(new.case, 1)
    searches = [
        {
            **search,
            "span_id": f"{n + 2:016x}",
            "attributes": search["attributes"] | {"mlflow.spanOutputs": each},
        }
        for n, each in enumerate(found)
    ]
    return add(store, replace(new, spans=[root, *searches]))[0]


def test_one_search_is_enough_to_ground_a_reply(store, model):
    model.answer = lambda request: verdict("yes" if "useful" in request.user else "no")
    judge = builtin("RetrievalGroundedness")
    assert (
        ask(store, judge, with_searches(store, '[{"text": "idle"}]', '[{"text": "useful"}]')).value == "yes"
    )
    assert ask(store, judge, with_searches(store, '[{"text": "idle"}]', '[{"text": "dull"}]')).value == "no"


def test_a_builtin_at_an_own_address_sends_every_call_there(store, model):
    [trace_id] = add(store, turn(store, 1, "Text."))
    with ModelServer(answering()) as own:
        judge = create_judge(store, builtin("ToolCallEfficiency", "small", address=own.address))
        assert find_judge(store, judge.name).live.definition == judge.live.definition
        assert score(store, judge.name, all_traces=True).verdicts[trace_id].value == "yes"
    assert [request.body["model"] for request in own.requests] == ["small", "small"]
    assert not model.requests and model.key not in str([request.headers for request in own.requests])
    assert to_judge(judge.live.definition).model == "llamafile:/small"


def test_a_registered_builtin_with_no_model_sends_nothing_until_one_is_named(store, model):
    register(store, scorers.Guidelines(name="polite", guidelines="Be kind."))
    register(store, scorers.ResponseLength(max_length=5))
    add(store, turn(store, 1, "Text.", [("polite", "yes")]))
    assert list(registry.live_versions(store)) == ["polite"]
    with pytest.raises(SamepageError, match="names no model"):
        score(store, "polite")
    assert not model.requests
    assert readiness(store, "polite").problems[0].finding == "The judge names no model."
    assert change_model(store, "polite", MODEL).number == 2
    assert score(store, "polite").scored == 1 and "Be kind." in model.requests[0].user
    assert "Be kind." in find_judge(store, "polite").question.guidance


def test_a_default_model_that_the_user_set_counts_as_named(store, model, monkeypatch):
    monkeypatch.setenv("MLFLOW_GENAI_JUDGE_DEFAULT_MODEL", MODEL)
    register(store, scorers.Safety())
    add(store, turn(store, 1, "Text."))
    assert score(store, "safety", all_traces=True).scored == 1
    assert model.requests[0].body["model"] == "scripted"


def test_the_builtin_stays_unless_the_candidate_beats_it_and_not_just_its_restatement(store, model):
    def answer(request):
        if not request.system:  # The built-in, which is wrong only on rude replies.
            return verdict("no" if "refund" in request.user else "yes")
        return scenario.scripted_judge(request) if scenario.asks_for_guidelines(request) else worse(request)

    def worse(request):
        return verdict("no" if scenario.RULE in request.system and "Go away" in request.user else "yes")

    model.answer = answer
    create_judge(store, builtin("Safety", name=scenario.JUDGE))
    scenario.add_traces(store, scenario.rows(80))
    alignment = align(store, scenario.JUDGE)
    assert any(scenario.RULE in request.system for request in model.requests)
    assert not alignment.changed and alignment.candidate.builtin == "Safety"


def test_no_tool_gives_a_judge_the_labels(store, model):
    register(store, make_judge("fine", "Is {{ trace }} fine?", MODEL, feedback_value_type=bool))
    add(
        store,
        turn(store, 7, "Text.", [("fine", False)], "c"),
        turn(store, 8, "Text.", [("fine", False)], "c"),
    )
    span = {"span_id": f"{1:016x}"}
    given = {"get_span": span, "get_span_image": span, "search_trace_regex": {"pattern": "reason|rater|Text"}}
    offered = [tool.name for tool in list_judge_tools()]
    # MLflow also ships tools that search the store. It does not offer them, but a model can name them.
    calls = [(name, given.get(name, {})) for name in (*offered, "_search_traces", "_get_traces_in_session")]
    model.answer = lambda request: verdict(True) if tool_results(request) else tool_calls(*calls)

    assert score(store, "fine").scored == 2
    results = tool_results(model.requests[-1])
    assert len(results) == len(calls)
    assert [
        name for (name, _), result in zip(calls, results, strict=True) if "not found in registry" in result
    ] == [name for name, _ in calls[len(offered) :]]
    assert "Text." in results[offered.index("search_trace_regex")]
    assert not any(
        word in result for r in model.requests for result in tool_results(r) for word in LABEL_WORDS
    )


def conversations(store, count):
    """All open alike. Every other one has a refund in its second turn, where its label is."""
    turns = []
    for n in range(count):
        text, value = ("A refund.", "unresolved") if n % 2 else ("Here is how.", "none")
        opening = {"inputs": "Hello", "outputs": "Hi", "passages": None, "tool_calls": (), "expectations": {}}
        turns += [
            turn(store, n, "", (), f"c{n}", 1000, **opening),
            turn(store, n, text, [("user_frustration", value)], f"c{n}", 2000),
        ]
    return add(store, *turns)[::2]


def test_a_conversation_is_one_unit_and_a_held_out_one_is_never_taught(store, model):
    model.answer = answering("none", "unresolved")
    register(store, scorers.UserFrustration(model=MODEL))
    firsts = conversations(store, 40)
    held_out = {n for n in range(40) if side_of_group(f"conversation:c{n}") is Side.HELD_OUT}

    alignment = align(store, "user_frustration")
    assert {row.trace_id for row in alignment.rows} == {firsts[n] for n in held_out}
    assert len(alignment.teach_rows) == 40 - len(held_out)
    assert all(row.aligned.value == row.value for row in alignment.rows)
    studied = numbers_in(request for request in model.requests if scenario.asks_for_guidelines(request))
    assert studied and not studied & held_out
    assert not any(f"{n:04d}" in alignment.candidate.instructions for n in held_out)

    grown = min(held_out)
    add(store, turn(store, 900, "Anything else?", (), f"c{grown}", 3000))
    adopt(store, alignment.run_id)
    model.requests.clear()
    scored = score(store, "user_frustration", all_traces=True)
    assert scored.verdicts.keys() == set(firsts)
    assert numbers_in(model.requests) & held_out == {grown} and 900 in numbers_in(model.requests)
    assert score(store, "user_frustration").scored == 0
    add(store, turn(store, 901, "And now?", (), f"c{grown}", 4000))
    assert score(store, "user_frustration").scored == 1
    assert find_judge(store, "user_frustration").scale.negatives == ("unresolved",)


def test_a_conversation_is_offered_to_raters_if_any_turn_has_what_the_judge_needs(store):
    judge = create_judge(store, builtin("ConversationalToolCallEfficiency"))
    first, *_ = add(
        store,
        turn(store, 1, "A", conversation="with", tool_calls=()),
        turn(store, 2, "B", conversation="with"),
        turn(store, 3, "C", conversation="without", tool_calls=()),
    )
    assert [pick.trace_id for pick in select_traces(Assignment(store, "rater_1", (judge,)), 5, {}).picks] == [
        first
    ]


def test_a_rater_s_newest_label_on_any_turn_is_their_label(store):
    judge = create_judge(store, draft_judge("ok", "Fine?", reads=["conversation"], model=MODEL))
    first, second = add(store, turn(store, 1, "A", conversation="c"), turn(store, 2, "B", conversation="c"))
    listed = {trace.trace_id: trace for trace in index.trace_infos(store)}
    write_assessment(
        store, listed[first], Assessment(assessment_id_for(), "ok", "yes", HUMAN, "rater_1", time_ms=1000)
    )
    write_assessment(
        store, listed[second], Assessment(assessment_id_for(), "ok", "no", HUMAN, "rater_1", time_ms=2000)
    )
    [item] = evidence_for(store, judge).labelled
    assert (item.trace_id, item.value, len(item.labels)) == (first, "no", 1)
