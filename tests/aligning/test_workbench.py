from dataclasses import replace

import pytest

from alignment.aligning.alignments import alignment_records
from alignment.aligning.editing import Edit, edit_prompt
from alignment.aligning.errors_by_score_cut import cut_errors
from alignment.aligning.workbench import send_back, try_edit
from alignment.domain.provenance import Origin
from alignment.errors import SamepageError
from alignment.judges.rubric import rubric_gaps
from alignment.judging.judges import edit_question, evidence_for, find_judge
from alignment.labeling.lists import open_lists, still_waiting
from alignment.optimizers.score_cuts import cuts_of
from alignment.review.adopting import adopt
from tests.support import scenario
from tests.support.model_server import refusal, verdict
from tests.support.scenario import JUDGE, RULE


def test_drafts_stay_on_the_teach_side_and_meet_their_parents(samepage, store, model, tmp_path, monkeypatch):
    ids = scenario.set_up(store, model, 60)
    judge, file = find_judge(store, JUDGE), tmp_path / "prompt.txt"
    evidence, prompt = evidence_for(store, judge), judge.live.definition.instructions
    refunds = {i.trace_id for i in evidence.teach if ids.index(i.trace_id) % 5 in (1, 4)}

    def edit(text, *more, **options):
        file.write_text(text, encoding="utf-8-sig")
        model.requests.clear()
        return samepage("edit", JUDGE, "--instructions", file, *more, **options)

    def asked():
        return [ids[int(each.user.partition("(reply ")[2][:4])] for each in model.requests]

    forecast = edit(f"{prompt}\n{RULE}", "--teach-only", "--dry-run")["forecast"]
    good = edit(f"{prompt}\n{RULE}", "--teach-only")
    assert (set(good["fixed"]), good["broken"], good["still_wrong"]) == (refunds, [], [])
    assert set(asked()) == {i.trace_id for i in evidence.teach} and len(asked()) == forecast["calls"]
    assert not alignment_records(store) and find_judge(store, JUDGE) == judge
    assert edit(f"{prompt}\n{RULE}", "--teach-only")["fixed"] == good["fixed"] and not asked()

    assert samepage("score", JUDGE)["usage"]["calls"] == len(evidence.held_out)

    harmful = edit(f"{prompt}\nBe kind.", "--teach-only", "--run", good["run_id"])
    assert (harmful["fixed"], harmful["disputed"], set(harmful["broken"])) == ([], [], refunds)
    monkeypatch.setenv("SAMEPAGE_CONCURRENCY", "1")
    stuck = edit(f"{prompt}\nBe fair.", "--teach-only")
    assert set(asked()[: len(refunds)]) == set(stuck["still_wrong"]) == set(stuck["disputed"]) == refunds
    monkeypatch.delenv("SAMEPAGE_CONCURRENCY")

    for bad, said in (
        ("", "where the trace goes"),
        (f"{prompt} {{{{ trace }}}}", "reads more"),
        (f"{prompt} {{{{ x }}}}", "MLflow refuses"),
    ):
        assert said in edit(bad, "--teach-only", status=1) and not asked()

    measured = samepage("edit", JUDGE, "--run", good["run_id"])
    assert (measured["finding"], measured["parent"]) == ("better", None)
    parent = samepage("edit", JUDGE, "--run", harmful["run_id"])["parent"]
    assert (parent["run_id"], parent["finding"], parent["fixed"]) == (measured["run_id"], "worse", 0)

    samepage("agreement", JUDGE, "--min-kappa", 0.9, status=1)
    assert samepage("agreement", JUDGE, "--min-kappa", 0.05)["min_kappa"]["n"] == len(evidence.held_out)
    adopt(store, measured["run_id"])
    assert samepage("agreement", JUDGE, "--min-kappa", 1)["min_kappa"]["passed"]
    assert samepage("score", JUDGE)["usage"]["calls"] == 0  # The draft's verdicts are its own.

    with pytest.raises(SamepageError, match="Only labelled teach traces"):
        send_back(store, JUDGE, [evidence.held_out[0].trace_id])
    send_back(store, JUDGE, stuck["disputed"])
    [sent] = open_lists(store, JUDGE, Origin.DISPUTED)
    assert still_waiting(store, judge, sent) == stuck["disputed"]


def test_a_changed_rubric_and_a_moved_cut_are_candidates(store, model):
    scenario.set_up(store, model, 30, guidance="Rudeness fails.")
    judge = find_judge(store, JUDGE)
    edit_question(store, judge, replace(judge.question, text="Would you send it?", guidance=RULE))
    judge = find_judge(store, JUDGE)
    assert rubric_gaps(judge.live.definition, judge.question) == ("question", "guidance")
    adopt(store, edit_prompt(store, JUDGE, Edit(rubric=True)).run_id)
    first, last = model.requests[0].system, model.requests[-1].system
    assert "Rudeness fails." in first and scenario.QUESTION in first
    assert "Rudeness" not in last and scenario.QUESTION not in last and "Would you send it?" in last
    assert not rubric_gaps(find_judge(store, JUDGE).live.definition, judge.question)

    def scoring(request):
        if "(reply 000" in request.user and "at 70 or more" in request.system:
            return refusal(400, "Filtered.")
        score = 10 if "Go away" in request.user else 60 if "refund" in request.user else 90
        return verdict(
            "yes" if score >= (70 if "at 70 or" in request.system else 50) else "no", f"Score: {score}"
        )

    model.answer = scoring
    at_50 = try_edit(store, JUDGE, Edit(cuts=[50]))
    errors = cut_errors(judge.scale, cuts_of(at_50.definition), at_50.rows)
    wrong = len(at_50.broken) + len(at_50.still_wrong)
    assert (errors.counts(50), errors.counts(70), errors.counts(91)) == (
        (wrong, 0),
        (0, 0),
        (0, len(errors.passed)),
    )
    at_70 = try_edit(store, JUDGE, Edit(cuts=errors.moved(70)), run_id=at_50.run_id)
    assert at_70.fixed and at_70.errors and not (at_70.broken or at_70.still_wrong)
    assert at_70.after.n == len(at_70.rows) - len(at_70.errors)


def test_a_least_kappa_is_not_met_by_leaving_mistakes_out(samepage, store, model):
    scenario.set_up(store, model, 40)
    model.answer = lambda r: refusal(400, "Filtered.") if "refund" in r.user else scenario.scripted_judge(r)
    assert samepage("agreement", JUDGE)["kappa"]["value"] == 1
    samepage("agreement", JUDGE, "--min-kappa", 0.9, status=1)
    assert "between -1 and 1" in samepage("agreement", JUDGE, "--min-kappa", "nan", status=1)
