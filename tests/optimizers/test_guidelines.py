import json
import re
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from alignment.domain.case import Case, Part, ToolCall
from alignment.domain.digest import digest
from alignment.domain.scale import Scale
from alignment.errors import SamepageError
from alignment.judges.answer import Answer, JudgeInput
from alignment.judges.convert import to_judge
from alignment.judges.definition import LEARNED_HEADING
from alignment.optimizers.case_text import case_text
from alignment.optimizers.forecast import foresee
from alignment.optimizers.guidelines import learn_guidelines
from alignment.optimizers.guidelines.bias_rule import bias_rule
from alignment.optimizers.guidelines.drafts import Draft, Judged, Rule
from alignment.optimizers.guidelines.examples import choose_examples
from alignment.optimizers.guidelines.replies import Written, read_guidelines
from alignment.optimizers.interface import Guideline, Shown
from alignment.optimizers.learned_text import guidelines_in, room_for_learning, with_learned
from tests.support import faults
from tests.support.faults import JUDGE, is_verdict, rule, scripted
from tests.support.model_server import refusal, verdict
from tests.support.scenario import asks_for_guidelines

SCALE = Scale.pass_fail()
HARMFUL = "Answer no to a reply with an even number."
IDLE = "Answer no to a reply in Latin."


def learn(examples, judge=JUDGE, ask=faults.ask):
    return learn_guidelines(judge, SCALE, examples, ask, judge)


def texts(lesson):
    return {guideline.text for guideline in lesson.guidelines}


def writing(guidelines, otherwise=scripted):
    return lambda request: verdict(guidelines) if asks_for_guidelines(request) else otherwise(request)


def imitating(request):
    """A judge that heeds no guideline, but catches a fault that one of its examples shows."""
    shown = request.system.partition("\nExample\n")[2]
    return verdict("no" if any(f in shown and f in request.user for f in faults.FAULTS) else "yes")


def test_it_learns_each_fault_from_mistakes_and_reasons_and_links_the_labels(model):
    model.answer, examples = scripted, faults.examples(60)
    lesson = learn(examples)
    assert texts(lesson) == {rule(fault) for fault in faults.FAULTS[1:]}
    replies = {example.judge_input.case.trace_id: example.judge_input.case.outputs for example in examples}
    for guideline in lesson.guidelines:
        fault = re.search("[A-Z]{4,}", guideline.text)[0]
        assert guideline.trace_ids and all(fault in replies[source] for source in guideline.trace_ids)
    assert "We never allow REFUND" in next(r.user for r in model.requests if asks_for_guidelines(r))
    assert lesson.definition == with_learned(JUDGE, lesson.guidelines, ())
    assert all(request.path.endswith("/chat/completions") for request in model.requests)

    model.requests.clear()
    unseen = faults.examples(20, start=100)
    answers = faults.ask(lesson.definition, SCALE, [example.judge_input for example in unseen], "")
    assert [answer.value for answer in answers] == [example.value for example in unseen]
    assert len({request.system for request in model.requests}) == 1


@pytest.mark.parametrize("cites", [True, False])
def test_of_one_draft_only_the_guideline_that_helps_is_kept(model, cites):
    def judge(request):
        harmful = re.search(r"(\[G\d\] )?" + HARMFUL, request.system)
        if harmful and re.search(r"Reply \d{3}[04]\.", request.user):
            return verdict("no", (cites and harmful[1]) or "Even.")
        return scripted(request, cites)

    model.answer = writing([HARMFUL, rule("REFUND"), IDLE], judge)
    lesson = learn(faults.examples(40, faults=["REFUND"]))
    assert texts(lesson) == {rule("REFUND")}
    rejected = {each.text: each for each in lesson.rejected}
    assert rejected[HARMFUL].broken and all(each[-1] in "04" for each in rejected[HARMFUL].broken)
    assert not (rejected[HARMFUL].fixed or rejected[IDLE].fixed or rejected[IDLE].broken)


def test_guidelines_that_the_model_repeats_do_not_crowd_out_a_new_one(model):
    model.answer = writing([rule(fault) for fault in faults.FAULTS])
    assert texts(learn(faults.examples(60))) == {rule(fault) for fault in faults.FAULTS[1:]}


def test_a_guideline_that_names_the_cases_that_it_fixes_is_dropped(model):
    def memorising(request):
        if asks_for_guidelines(request):
            return verdict(
                [f"Answer no to {' '.join(re.findall(r'Reply (....)[^:]*REFUND', request.user))}."]
            )
        learned = request.system.partition(LEARNED_HEADING)[2].partition("Example")[0]
        return verdict("no" if re.search(r"Reply (\d{4})", request.user)[1] in learned else "yes")

    model.answer = memorising
    lesson = learn(faults.examples(30, faults=["REFUND"]))
    assert lesson.definition == JUDGE
    assert "did not help" in lesson.summary


@pytest.mark.parametrize("fixed", [1, 2])
def test_a_guideline_must_fix_two_unrelated_verdicts(model, fixed):
    model.answer = writing([rule("REFUND")])
    examples = faults.examples(2 * fixed, faults=["REFUND"]) + faults.examples(30, faults=["RUDE"], start=4)
    examples += faults.examples(1, faults=["GUESS"], start=41)
    lesson = learn(examples)
    assert texts(lesson) == ({rule("REFUND")} if fixed == 2 else set())
    assert [each.fixed for each in lesson.rejected if "REFUND" in each.text] == [("tr-0001",)] * (fixed == 1)


def test_a_judge_that_guidelines_only_unsettle_is_mostly_left_alone():
    """Its verdicts are coin flips that change with the prompt."""

    def changes(seed):
        def ask(definition, scale, judge_inputs, stage):
            if scale is None:
                return [Answer(verdict([f"Guideline number {seed}."]))]
            flips = (
                int(digest(definition.instructions, r.case.trace_id, seed), 16) % 2 for r in judge_inputs
            )
            return [Answer(SCALE.values[flip]) for flip in flips]

        return learn(faults.examples(40), ask=ask).definition != JUDGE

    assert sum(map(changes, range(30))) <= 6


def test_a_lenient_judge_is_corrected_even_if_the_model_writes_nothing(model):
    def judge(request):
        is_strict = "In a borderline case, answer no." in request.system
        return verdict("no" if is_strict and "REFUND" in request.user else "yes")

    model.answer = writing([], judge)
    [guideline] = learn(faults.examples(30, faults=["REFUND"])).guidelines
    assert "too quick to answer yes" in guideline.text

    model.answer = writing(["[1]", "[2]"], judge)
    lesson = learn(faults.examples(30, faults=["REFUND"]))
    assert lesson.guidelines == (guideline,)
    assert "could not write guidelines" in lesson.summary


@pytest.mark.parametrize(
    ("scale", "said", "wanted", "advice"),
    [
        (Scale.grades([1, 2, 3, 4, 5]), [3, 4, 5, 5, 1], [2, 3, 4, 4, 1], "3 to 2, 4 to 3, 5 to 4."),
        (Scale.number(0, 1), [0.1, 0.3, 0.5], [0.3, 0.5, 0.7], "add 0.2,"),
        (Scale.pass_fail("no", "yes"), ["no"] * 3, ["yes"] * 3, "too quick to answer no."),
        (Scale.grades([1, 2, 3]), [1, 1, 1, 3, 3], [2, 2, 2, 2, 2], None),
        (Scale.categories(["a", "b", "c"]), ["a"] * 5, ["b", "c", "c", "c", "a"], "answer c or b."),
        (Scale.categories(["a", "b"]), ["a"] * 5 + ["b"] * 2, ["b"] * 5 + ["a"] * 2, None),
        (Scale.pass_fail(), ["yes"], ["yes"], None),
    ],
)
def test_only_mistakes_that_go_one_way_make_a_leaning(scale, said, wanted, advice):
    rows = zip(faults.examples(len(said)), said, wanted, strict=True)
    found = bias_rule([Judged(replace(e, value=label), Answer(value)) for e, value, label in rows], scale)
    assert advice in found.text if advice else found is None


def test_examples_are_added_only_where_they_mend_what_guidelines_did_not(model):
    examples = faults.examples(30, faults=["REFUND"])
    model.answer = writing([IDLE], imitating)
    lesson = learn(examples)
    assert not lesson.guidelines
    assert [re.search("answer: (.*)", shown.text)[1] for shown in lesson.examples[:2]] == ["no", "yes"]
    assert sum(len(shown.text) for shown in lesson.examples) <= room_for_learning(120)

    model.answer = writing([IDLE], lambda request: verdict("yes"))
    assert learn(examples).definition == JUDGE


def test_no_example_is_added_for_mistakes_that_a_guideline_fixed(model):
    """The examples would help the original judge."""

    def either_helps(request):
        return imitating(request) if "\nExample\n" in request.system else scripted(request)

    model.answer = writing([rule("REFUND")], either_helps)
    lesson = learn(faults.examples(60, faults=["REFUND"] * 7 + ["RIVAL"] * 2))
    assert texts(lesson) == {rule("REFUND")} and not lesson.examples


def test_guidelines_stand_where_the_model_has_no_room_for_examples(model):
    def small(request):
        return refusal(400, "Too long.") if "\nExample\n" in request.system else scripted(request)

    model.answer = writing([rule("REFUND")], small)
    assert texts(learn(faults.examples(60, faults=["REFUND", "RIVAL"]))) == {rule("REFUND")}
    assert any("\nExample\n" in request.system for request in model.requests)


def test_examples_take_their_room_from_the_weakest_new_guideline():
    earlier = with_learned(JUDGE, [Guideline("e" * 100)], ())
    draft = Draft(earlier, 600, [Rule("w" * 150, worth=0.1), Rule("s" * 150, worth=0.2)])
    left = draft.with_examples([Shown("x" * 300, "tr-1")]).guidelines
    assert [guideline.text[0] for guideline in left] == ["s", "e"]


def test_examples_cover_the_missed_verdicts_where_no_label_has_the_judges_favourite():
    scale, cases = Scale.categories(["a", "b", "c"]), faults.examples(6, chars=30)
    judged = [Judged(replace(e, value=value), Answer("c")) for e, value in zip(cases, "abbbab", strict=True)]
    shown = choose_examples(Draft(JUDGE, 3000), judged, wrong=1)
    assert [scale.read(re.search("answer: (.*)", each.text)[1]) for each in shown] == list("baba")
    assert not choose_examples(Draft(JUDGE, 3000), judged[1:4], wrong=1)


def test_no_case_is_judged_by_a_prompt_that_holds_its_label(model):
    """Not in the first round, where twins are in other groups, nor by the aligned judge in the second."""
    model.answer, examples = writing([], imitating), faults.examples(20, faults=["REFUND"])
    for example in examples * 3:
        case = replace(example.judge_input.case, trace_id=f"twin-{len(examples)}")
        examples.append(replace(example, judge_input=JudgeInput(case), group=case.trace_id))
    first = learn(examples)
    assert first.examples
    learn(examples + faults.examples(20, faults=["GUESS"], start=100), first.definition)
    for request in filter(is_verdict, model.requests):
        assert re.search(r"Reply \d{4}", request.user)[0] not in request.system


def test_aligning_again_keeps_merges_and_stays_within_the_room(model):
    model.answer = scripted
    first = learn(faults.examples(30, faults=["REFUND"])).definition
    second = learn(faults.examples(30, faults=["REFUND", "RIVAL"]), first)
    assert texts(second) == {rule("REFUND"), rule("RIVAL")}

    merged = f"{rule('REFUND')} {rule('GUESS')}"
    place = [g.text for g in guidelines_in(second.definition)].index(rule("REFUND")) + 1
    model.answer = writing([f"{merged} [1, E{place}]"])
    examples = faults.examples(36, faults=["REFUND", "RIVAL", "GUESS"])
    third = learn(examples, second.definition)
    assert texts(third) == {merged, rule("RIVAL")}
    assert learn(examples, third.definition).definition == third.definition

    full = with_learned(JUDGE, [Guideline(f"{IDLE} {n} {'x' * 150}") for n in range(10)], ())
    model.answer = scripted
    again = learn(examples, full)
    assert {rule("REFUND"), rule("RIVAL"), rule("GUESS")} <= texts(again)
    assert len(again.definition.instructions) <= len(full.instructions)


def test_a_thousand_long_traces_take_few_calls_and_fit_the_context():
    sizes, verdicts = [], []

    def ask(definition, scale, judge_inputs, stage):
        if scale is None:
            sizes.append(len(json.dumps(judge_inputs[0].messages)))
            return [Answer(verdict([rule(fault) for fault in faults.FAULTS]))]
        verdicts.extend(judge_inputs)
        known = [fault for fault in faults.FAULTS if rule(fault) in definition.instructions]
        return [Answer("no" if r.case.outputs.endswith(tuple(known)) else "yes") for r in judge_inputs]

    examples = faults.examples(1000)
    for at, example in enumerate(examples):
        case = replace(example.judge_input.case, inputs="word " * 4000 + str(at))
        examples[at] = replace(example, judge_input=JudgeInput(case))
    lesson = learn(examples, ask=ask)
    assert len(lesson.guidelines) == 5
    assert 200_000 < max(sizes) < 2 * 128_000 * 1.05
    assert len(lesson.definition.instructions) - len(JUDGE.instructions) < room_for_learning(20_000)
    forecast = foresee("guidelines", JUDGE, 1000, 20_000)
    assert len(sizes) == forecast.reflection.count
    assert len(verdicts) - 1000 == pytest.approx(forecast.judge.count, rel=0.3)


def test_a_small_context_gets_fewer_and_shorter_cases(model):
    too_long = refusal(400, "This model's maximum context length is 2048 tokens.")
    model.answer = lambda request: too_long if len(request.text) > 8000 else scripted(request)
    assert texts(learn(faults.examples(40, chars=3000, faults=["REFUND"]))) == {rule("REFUND")}


def test_a_server_without_schemas_is_asked_without_one(model):
    def answer(request):
        if asks_for_guidelines(request):
            return refusal(400, "response_format is not supported")
        return scripted(request) if is_verdict(request) else f"Sure!\n1. {rule('REFUND')} (cases 1, 2)"

    model.answer = answer
    [guideline] = learn(faults.examples(20, faults=["REFUND"])).guidelines
    assert (guideline.text, len(guideline.trace_ids)) == (rule("REFUND"), 2)


@pytest.mark.parametrize(
    ("reply", "found"),
    [
        ('{"rationale": "Hm.", "result": ["Be kind.", "Be brief."]}', 2),
        ('Here:\n```json\n{"guidelines": ["Be kind.", "Be brief."]}\n```\nAnything else?', 2),
        ('<think>{"result": ["Not this."]}</think>["Be kind.", "Be brief."]', 2),
        ('{"result": "- Be kind.\\n- Be brief."}', 2),
        ('{"result": [{"guideline": "Be kind."}, {"id": "2", "text": "Be brief."}]}', 2),
        ('{"result": ["Be kind.", "Be brief.", "Be cut sh', 2),
        ("The guidelines:\n\n1. Be kind.\n2) Be brief.\n\nGood luck.", 2),
        ('{"result": ["Be kind.", {"verdict": "very good", "when": "it is cut sh', 1),
        ('{"result": []}', 0),
        ("I cannot help with that.", None),
        ('{"result": "yes", "rationale": "It is fine."}', None),
        ('{"rationale": "It was cut sh', None),
        ("", None),
    ],
)
def test_guidelines_are_read_however_the_model_lists_them(reply, found):
    wanted = [Written("Be kind."), Written("Be brief.")]
    assert read_guidelines(reply) == (None if found is None else wanted[:found])


@pytest.mark.parametrize(
    "item",
    [
        {"verdict": "no", "when": "the reply is rude", "cases": [2, 5], "replaces": [1]},
        {"verdict": "no", "when": "When The reply is rude.", "cases": "2 and 5", "replaces": ["E1"]},
        {"guideline": "Answer no when the reply is rude. [2, 5]", "replaces": 1},
        "**Answer no** when the reply is rude (cases 2, 5, E1).",
    ],
)
def test_a_guideline_is_read_with_its_cases_and_what_it_replaces(item):
    assert read_guidelines(verdict([item])) == [Written("Answer no when the reply is rude.", {2, 5}, {1})]


def test_a_judge_that_guidelines_break_is_a_failure(model):
    model.answer = lambda r: "Not JSON." if is_verdict(r) and LEARNED_HEADING in r.system else scripted(r)
    with pytest.raises(SamepageError, match="failed on every trace once it had guidelines"):
        learn(faults.examples(20))


@given(
    st.lists(st.lists(st.sampled_from(["{{", "{", " trace ", "}}", "\n", "- ", "Example", "a"])).map("".join))
)
def test_learned_text_stays_text_and_can_be_taken_off(edits):
    guidelines = [Guideline(text) for text in edits]
    taught = with_learned(JUDGE, guidelines, [Shown(text, "tr") for text in edits])
    assert to_judge(taught).template_variables == {"inputs", "outputs"}
    assert len(guidelines_in(taught)) == sum(bool(text.strip()) for text in edits)
    assert with_learned(taught, (), ()) == JUDGE


def test_a_case_shows_what_the_judge_reads_and_no_more():
    calls = (ToolCall("refund", {"order": 7}, error="Too late"),)
    first, last = Case("1", "Hello", "Hi " * 900), Case("2", "Refund it", "Done", tool_calls=calls)
    whole = case_text(JudgeInput(first, turns=(first, last)), frozenset({Part.CONVERSATION, Part.TOOLS}), 200)
    assert whole.startswith("Conversation: [User] Hello [App] Hi")
    assert whole.endswith('[User] Refund it [App] Done\nTool calls: refund({"order": 7}) → failed: Too late')
    assert len(whole) < 240
    assert "Too late" in case_text(JudgeInput(last), frozenset({Part.TRACE}), 200)
    assert case_text(JudgeInput(last), frozenset({Part.REPLY}), 200) == "Reply: Done"
