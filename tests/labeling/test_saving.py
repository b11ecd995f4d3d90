import pytest

from alignment.domain.consensus import consensus
from alignment.domain.flags import FLAG_NAME, FlagKind, answers_by, current_flags
from alignment.domain.provenance import ORIGIN, SECONDS, SESSION, Origin
from alignment.domain.scale import Scale
from alignment.errors import SamepageError
from alignment.labeling import saving
from alignment.labeling.signed_tickets import Ticket
from alignment.store.traces import load_trace_info
from tests.support.labeling import add_judge, add_numbered, stored_labels


@pytest.fixture
def judge(store):
    return add_judge(store)


@pytest.fixture
def where(store, judge):
    return store, judge, *add_numbered(store, 1)


def standing(store, judge, trace_id):
    """What MLflow's own `align()` would count: valid feedback of people under the judge's name."""
    assessments = load_trace_info(store, trace_id).assessments
    return [
        (n.source_id, n.value)
        for n in assessments
        if n.valid and n.name == judge.name and n.source_type == "HUMAN"
    ]


def test_an_edit_replaces_only_the_raters_own_label_and_keeps_its_history(where):
    store, judge, trace_id = where
    first = saving.provenance(1, 4, Ticket(judge.name, "session", Origin.RANDOM))
    saving.save_label(*where, "rater_1", True, metadata=first)
    saving.save_label(*where, "rater_2", "YES")
    edit = saving.save_label(
        *where, " Rater_1", "no", "Rude", metadata=saving.provenance(2, 1.5, Ticket(judge.name, None, None))
    )
    assert standing(*where) == [("rater_2", "yes"), ("Rater_1", "no")]
    assert [n.value for n in answers_by(load_trace_info(store, trace_id), judge.name, "rater_1")] == [
        "yes",
        "no",
    ]
    assert [edit.metadata[key] for key in (ORIGIN, SESSION, SECONDS)] == ["random", "session", "5.5"]


def test_a_repeat_stores_nothing_even_after_a_later_edit(where):
    for key, value in (("a", "yes"), ("a", "yes"), ("b", "no"), ("a", "yes")):
        saving.save_label(*where, "rater_1", value, key=key)
    assert standing(*where) == [("rater_1", "no")]
    saving.withdraw_label(*where, "rater_1", key="c")
    saving.save_label(*where, "rater_1", "yes", key="d")
    saving.withdraw_label(*where, "rater_1", key="c")
    assert standing(*where) == [("rater_1", "yes")]
    assert len(load_trace_info(where[0], where[2]).assessments) == 4


def test_cant_tell_and_a_label_replace_each_other_while_discuss_stays(where):
    store, judge, trace_id = where

    def flags():
        return [flag.kind for flag in current_flags(load_trace_info(store, trace_id), judge.name)]

    saving.save_label(*where, "rater_1", "yes")
    saving.set_discuss(*where, "rater_1", True)
    flag = saving.save_cant_tell(*where, "rater_1")
    assert (flag.name, standing(*where), flags()) == (FLAG_NAME, [], [FlagKind.DISCUSS, FlagKind.CANT_TELL])
    assert not current_flags(load_trace_info(store, trace_id), "another judge")
    saving.save_label(*where, "rater_1", "no")
    assert flags() == [FlagKind.DISCUSS]
    saving.set_discuss(*where, "rater_1", False)
    assert (standing(*where), flags()) == ([("rater_1", "no")], [])


def test_withdrawing_takes_back_every_label_that_mlflow_let_the_rater_pile_up(store, judge):
    [trace_id] = add_numbered(
        store, 1, labels=[(judge.name, "rater_1", value, "") for value in ("yes", "no")]
    )
    saving.withdraw_label(store, judge, trace_id, "rater_1")
    assert standing(store, judge, trace_id) == []


def test_an_adjudication_keeps_every_raters_label(where):
    store, judge, _ = where
    saving.save_label(*where, "owner", "yes")
    saving.save_label(*where, "rater_1", "no")
    saving.adjudicate(*where, "owner", "yes", "First thought")
    saving.adjudicate(*where, "owner", "no", "Second thought")
    labels = stored_labels(store, judge)
    assert [(each.rater, each.value, each.is_adjudication) for each in labels] == [
        ("owner", "yes", False),
        ("rater_1", "no", False),
        ("owner", "no", True),
    ]
    assert consensus(labels, judge.scale) == "no"


def test_expectations_are_no_feedback_and_can_be_taken_back(where):
    store, _, trace_id = where
    saving.save_expectation(*where, "rater_1", "guidelines", "Be brief\n\n Be kind ")
    saving.save_expectation(*where, "rater_1", "expected_response", "Two\nlines")
    expected = {"guidelines": ["Be brief", "Be kind"], "expected_response": "Two\nlines"}
    assert load_trace_info(store, trace_id).expectations == expected
    saving.save_expectation(*where, "rater_1", "guidelines", " ")
    assert list(load_trace_info(store, trace_id).expectations) == ["expected_response"]


def test_a_judges_name_serves_for_the_judge(where):
    store, judge, trace_id = where
    saving.save_label(store, judge.name, trace_id, "rater_1", "yes")
    saving.adjudicate(store, judge.name, trace_id, "owner", "no")
    assert standing(*where) == [("rater_1", "yes"), ("owner", "no")]
    with pytest.raises(SamepageError, match="Did you mean 'helpful'"):
        saving.save_label(store, "helpfull", trace_id, "rater_1", "yes")


def test_bad_input_is_refused_with_its_cause(where):
    store, judge, trace_id = where
    number = add_judge(store, "score", scale=Scale.number(0, 10))
    for arguments, cause in (
        ((judge, trace_id, "rater_1", "banana"), "It takes yes, no"),
        ((number, trace_id, "rater_1", 11), "a number from 0 up to 10"),
        ((judge, trace_id, " ", "yes"), "rater's name"),
        ((judge, trace_id, "rater_1", "yes", "x" * 10_001), "10,000 characters"),
        ((judge, "tr-missing", "rater_1", "yes"), "not in the store"),
    ):
        with pytest.raises(SamepageError, match=cause):
            saving.save_label(store, *arguments)
    assert not load_trace_info(store, trace_id).assessments
