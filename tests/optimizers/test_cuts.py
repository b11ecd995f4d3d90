"""Learning where to draw the line, and what the writer of guidelines reads."""

import re
from dataclasses import replace

import mlflow
import pytest
from hypothesis import given
from hypothesis import strategies as st
from mlflow.genai.judges import make_judge

from alignment.aligning.aligning import align
from alignment.aligning.alignments import load_alignment
from alignment.domain.case import Case, Part, Passage
from alignment.domain.scale import Scale
from alignment.domain.sides import Side, side_of
from alignment.errors import SamepageError
from alignment.judges.answer import Answer, JudgeInput
from alignment.judges.definition import Definition, instructions_for
from alignment.judging.judges import create_judge, draft_judge, find_judge
from alignment.judging.scoring import score
from alignment.labeling.session_plan import TraceChoice
from alignment.labeling.teach_candidates import teach_order
from alignment.optimizers.guidelines import learn_guidelines
from alignment.optimizers.guidelines.case_selection import bearing_on, chars_to_read
from alignment.optimizers.interface import Guideline, TeachExample
from alignment.optimizers.learned_text import guidelines_in, with_learned, with_sources
from alignment.optimizers.score_cuts import (
    cuts_of,
    fit_cuts,
    probabilities_at,
    score_in,
    verdict_at,
    with_cuts,
)
from alignment.optimizers.standalone import GuidelinesOptimizer
from alignment.review.adopting import adopt
from alignment.store import index
from tests.support import faults
from tests.support.faults import JUDGE, rule
from tests.support.model_server import verdict
from tests.support.scenario import asks_for_guidelines
from tests.support.traces import add_traces

SCALE, GRADES = Scale.pass_fail(), Scale.grades([1, 2, 3, 4])
HARMFUL = "Answer no to the best replies."
IDLE = "Answer no to a reply in Latin."


def graded(count, start=0, line=70, fault_every=0):
    """Experts pass a reply whose quality reaches `line`, unless it promises a refund."""
    examples = []
    for n in range(start, start + count):
        quality, is_faulty = n * 37 % 100, fault_every and n % fault_every == 0
        case = Case(f"tr-{n}", {"question": f"Question {n}?"}, f"Quality {quality}.{' REFUND' * is_faulty}")
        examples.append(
            TeachExample(JudgeInput(case), "yes" if quality >= line and not is_faulty else "no", (), str(n))
        )
    return examples


def is_best(example):
    return re.search(r"Quality 9\d", example.judge_input.case.outputs)


def lenient(instructions, text):
    """A judge that ranks replies rightly, and passes them from 30 unless it is told a cut."""
    points, mark = int(re.search(r"Quality (\d+)", text)[1]), ""
    for guideline, applies in ((rule("REFUND"), "REFUND" in text), (HARMFUL, points >= 90)):
        if applies and (known := re.search(r"(\[G\d\] )?" + re.escape(guideline), instructions)):
            points, mark = 0, known[1] or ""
    cut = re.search(r"yes at (\d+) or more", instructions)
    said = f"{mark}So it seems." + f" Score: {points}" * ("Score: N" in instructions)
    return "yes" if points >= int(cut[1] if cut else 30) else "no", said


def answering(*guidelines):
    return lambda r: (
        verdict(list(guidelines)) if asks_for_guidelines(r) else verdict(*lenient(r.system, r.user))
    )


def learn(examples, *guidelines, judge=JUDGE):
    def ask(definition, scale, judge_inputs, stage):
        if scale is None:
            return [Answer(verdict(list(guidelines)))]
        return [Answer(*lenient(definition.instructions, each.case.outputs)) for each in judge_inputs]

    return learn_guidelines(judge, SCALE, examples, ask, judge)


def test_twenty_labels_teach_where_to_draw_the_line_and_more_move_it():
    first = learn(graded(20))
    assert cuts_of(first.definition)[0] == pytest.approx(70, abs=5)
    assert first.definition.options["generate_rationale_first"] and first.scores["tr-1"] == 37
    again = learn(graded(60, line=50), judge=first.definition)
    assert cuts_of(again.definition)[0] == pytest.approx(50, abs=2)
    assert len(guidelines_in(again.definition)) == 1


def test_a_guideline_joins_the_cut_only_if_it_adds_to_it():
    examples = graded(80, fault_every=4)
    lesson = learn(examples, HARMFUL, rule("REFUND"))
    assert [each.text for each in lesson.guidelines[:-1]] == [rule("REFUND")]
    assert [each.text for each in guidelines_in(lesson.definition)] == [g.text for g in lesson.guidelines]
    [rejected] = lesson.rejected
    assert rejected.text == HARMFUL and len(rejected.broken) > len(rejected.fixed)
    unseen = graded(100, start=81, fault_every=4)
    said = [lenient(lesson.definition.instructions, e.judge_input.case.outputs)[0] for e in unseen]
    assert sum(value == e.value for value, e in zip(said, unseen, strict=True)) >= 92

    alone = learn(graded(80), HARMFUL)
    assert len(alone.guidelines) == 1 and cuts_of(alone.definition) and alone.rejected[0].text == HARMFUL


def test_a_judge_whose_line_is_right_is_left_alone():
    examples = graded(60, line=30)
    for at in (0, 3, 8):  # Raters slip, one way and the other.
        examples[at] = replace(examples[at], value="yes" if examples[at].value == "no" else "no")
    lesson = learn(examples, HARMFUL)
    assert lesson.definition == JUDGE and "0 to 100 did no better" in lesson.summary


@given(st.lists(st.tuples(st.integers(0, 100), st.sampled_from(GRADES.values)), min_size=1))
def test_any_fitted_cuts_can_be_stated_and_read_back(rows):
    cuts = fit_cuts(GRADES, *zip(*rows, strict=True))
    earlier = with_learned(JUDGE, [Guideline("Answer 1 at 5 or more, always.")], ())
    assert cuts_of(with_cuts(with_cuts(earlier, GRADES, (1, 2, 3)), GRADES, cuts)) == cuts
    assert sum(probabilities_at(GRADES, cuts, f"Score: {rows[0][0]}")) == pytest.approx(1)


def test_cuts_give_each_answer_the_experts_share():
    assert fit_cuts(GRADES, [10, 50, 60, 80, 90, 96], [2, 1, 3, 3, 3, 4]) == (31, 56, 94)
    assert [verdict_at(GRADES, (31, 56, 94), each) for each in (30, 31, 93, 100)] == [1, 2, 3, 4]
    kinds = Scale.categories(["good", "wrong", "vague"], ["wrong", "vague"])
    assert [verdict_at(kinds, (50,), 20, said, "wrong") for said in ("vague", "good")] == ["vague", "wrong"]
    for scale, cuts in ((GRADES, (50,)), (GRADES, (5, 5, 9)), (SCALE, (0,)), (Scale.number(), (50,))):
        with pytest.raises(SamepageError):
            with_cuts(JUDGE, scale, cuts)


@pytest.mark.parametrize(
    ("rationale", "found"),
    [
        ("The final score: 3 to 1 is wrong. **Score:** 12.", 12),
        ("Fine.\nscore = 87.5/100", 87.5),
        ("Score: 4/5", None),
        ("Score: 250", None),
        ("It would score 90 elsewhere.", None),
    ],
)
def test_a_score_is_read_only_where_it_is_one(rationale, found):
    assert score_in(rationale) == found


def test_the_writer_reads_every_label_once_with_the_passages_that_bear_on_the_reply():
    judge = Definition(
        "grounded", instructions_for("Is it?", frozenset({Part.PASSAGES, Part.REPLY})), JUDGE.model
    )
    filler = " ".join(f"Chapter {n} of the manual concerns something else." for n in range(40))
    examples, read = [], []
    for n in range(100):
        passages = map(Passage, (filler, f"The warranty on model{n} lasts two years.", filler))
        case = Case(f"tr-{n}", "?", f"For model{n} the warranty lasts a decade.", tuple(passages))
        examples.append(TeachExample(JudgeInput(case), SCALE.values[n % 2], (f"Reason {n}.",), str(n)))

    def ask(definition, scale, judge_inputs, stage):
        read.extend(each.messages[1]["content"] for each in judge_inputs if scale is None)
        return [Answer("yes" if scale else verdict([])) for _ in judge_inputs]

    learn_guidelines(judge, SCALE, examples, ask, judge)
    [material] = read
    assert len(material) <= chars_to_read(judge) + 1000 < 100 * 2 * len(filler)
    assert all(f"model{n} lasts two years" in material and f"Reason {n}." in material for n in range(100))
    assert chars_to_read(replace(judge, model="openai:/gpt-4")) < 2 * 8200


@given(st.text("ab .。", max_size=900), st.text("ab .", max_size=20), st.integers(10, 400))
def test_shortened_passages_keep_to_their_room(evidence, reply, chars):
    assert len(bearing_on(evidence, reply, chars)) <= chars


def test_an_aligned_judge_keeps_its_links_and_its_scores_choose_what_to_label(store, model):
    create_judge(store, draft_judge(JUDGE.name, faults.QUESTION, model=JUDGE.model))
    add_traces(store, faults.rows(e for e in graded(90, line=50, fault_every=3) if not is_best(e)))
    model.answer = answering(f"{rule('REFUND')} [1, 2]", IDLE)
    first = load_alignment(store, align(store, JUDGE.name).run_id)
    assert [each.text for each in first.rejected] == [IDLE]
    assert first.scores.keys() == {row.trace_id for row in first.teach_rows}
    adopt(store, first.run_id)

    new = add_traces(store, ({**row, "labels": []} for row in faults.rows(graded(40, start=100))))
    scored = score(store, JUDGE.name, all_traces=True).verdicts
    pool = [t for t in index.records(store, index.trace_infos(store)) if t.trace_id in new]
    pool = [trace for trace in pool if side_of(trace) is Side.TEACH]
    [chosen] = teach_order(store, find_judge(store, JUDGE.name), TraceChoice(), pool, [], (), 1)
    [cut] = cuts_of(first.candidate)
    distance = {t.trace_id: abs(score_in(scored[t.trace_id].rationale) - cut) for t in pool}
    assert distance[chosen] == min(distance.values())

    add_traces(store, faults.rows(replace(e, value="no") for e in graded(300, start=200) if is_best(e)))
    model.answer = answering(f"{rule('REFUND')} {HARMFUL} [E1]")
    merged, _ = align(store, JUDGE.name).guidelines
    assert HARMFUL in merged.text and merged.trace_ids == first.guidelines[0].trace_ids != ()
    assert with_sources([Guideline(merged.text, ("new",))], [merged])[0].trace_ids == (
        "new",
        *merged.trace_ids,
    )


def test_plain_mlflow_aligns_with_it_and_runs_the_result(store, model, monkeypatch):
    rows = list(faults.rows(graded(24)))
    add_traces(store, [*rows, {**rows[0], "labels": []}])
    traces = store.client.search_traces(locations=[store.experiment_id])
    model.answer, optimizer = answering(), GuidelinesOptimizer()
    judge = make_judge("Acceptable", JUDGE.instructions, JUDGE.model, feedback_value_type=str)
    aligned = judge.align(list(traces), optimizer)
    assert "24 teach labels" in optimizer.lesson.summary
    verdicts = [each(inputs={"question": "?"}, outputs="Quality 50.").value for each in (judge, aligned)]
    assert verdicts == ["yes", "no"]
    assert not mlflow.MlflowClient(store.uri).search_runs([store.experiment_id])
    with pytest.raises(SamepageError, match=r"0 of the 25 traces given.*named 'other'"):
        make_judge("other", JUDGE.instructions, JUDGE.model).align(list(traces), optimizer)

    model.requests.clear()
    monkeypatch.setenv("SAMEPAGE_ALLOWED_ADDRESSES", address := f"{model.address}/own/chat/completions")
    routed = make_judge(
        JUDGE.name, JUDGE.instructions, JUDGE.model, base_url=address, extra_headers={"X-Team": "a"}
    )
    routed.align(list(traces), optimizer)(inputs={"question": "?"}, outputs="Quality 50.")
    assert {(r.path, r.headers["X-Team"]) for r in model.requests} == {("/v1/own/chat/completions", "a")}
