"""Current labels, consensus and sides."""

import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from alignment.domain.case import Part
from alignment.domain.consensus import consensus
from alignment.domain.digest import digest
from alignment.domain.evidence import gather
from alignment.domain.label import ADJUDICATION, Label, current_labels
from alignment.domain.question import Question
from alignment.domain.records import GROUP_TAG, HUMAN, Assessment, Content, TraceRecord
from alignment.domain.scale import Scale
from alignment.domain.sides import Side, side_of, side_of_group

YES_NO, GRADES = Scale.pass_fail(), Scale.grades([1, 2, 3, 4, 5])
QUESTION = Question("q", "Fine?", YES_NO)


def trace(trace_id="t", assessments=(), inputs="i", **fields):
    return TraceRecord(
        trace_id=trace_id, assessments=tuple(assessments), content=Content(inputs, "o"), **fields
    )


def said(rater, value, name="q", source=HUMAN, **fields):
    return Assessment(f"{rater}{value}", name, value, source, rater, **fields)


def test_each_rater_counts_once_with_their_newest_answer():
    notes = [said("Rater 1", "yes"), said("rater_2", True), said("rater  1", "NO")]
    assert [label.value for label in current_labels(trace(assessments=notes), "q", YES_NO)] == ["yes", "no"]


@pytest.mark.parametrize(
    "note",
    [
        said("r", "yes", valid=False),
        said("r", "yes", source="CODE"),
        said("r", "yes", source="LLM_JUDGE"),
        said("r", "yes", name="Q"),
        said("r", "yes", is_expectation=True),
        said("r", "yes", error="failed"),
        said("r", "banana"),
    ],
)
def test_what_is_not_a_label(note):
    assert current_labels(trace(assessments=[note]), "q", YES_NO) == []


@pytest.mark.parametrize(
    ("scale", "values", "expected"),
    [
        (YES_NO, ["yes", "no", "no"], "no"),
        (YES_NO, ["yes", "no"], None),
        (GRADES, [1, 2, 5], 2),
        (GRADES, [2, 4], 3),
        (GRADES, [3, 4], None),
        (Scale.number(), [1.0, 2.0], 1.5),
    ],
)
def test_consensus(scale, values, expected):
    assert consensus([Label("", "t", f"r{n}", value) for n, value in enumerate(values)], scale) == expected


def test_an_adjudication_wins_and_keeps_its_authors_own_label():
    notes = [said("a", "yes"), said("b", "yes"), said("a", "no", metadata={ADJUDICATION: "true"})]
    labels = current_labels(trace(assessments=notes), "q", YES_NO)
    assert len(labels) == 3
    assert consensus(labels, YES_NO) == "no"


def test_the_recipe_of_sides_is_fixed():
    # Changing it would move stored labels across the split. sha256('["side","group:a"]'), first half.
    assert digest("side", "group:a") == "b5939d9d858d91768b4d486964caab60"
    assert "".join(side_of_group(f"group:{n}")[0] for n in range(16)) == "hhhhthhhthtttttt"


def test_half_of_the_groups_are_held_out():
    assert 2400 < sum(side_of_group(str(n)) is Side.HELD_OUT for n in range(5000)) < 2600


def test_a_group_comes_before_a_conversation_and_that_before_inputs():
    grouped = [trace(inputs=str(n), conversation=str(n), tags={GROUP_TAG: "g"}) for n in range(20)]
    assert len(set(map(side_of, grouped))) == 1
    assert len({side_of(trace(inputs=str(n), conversation="c")) for n in range(20)}) == 1
    assert len({side_of(trace(str(n), inputs="same")) for n in range(20)}) == 1


@given(
    st.lists(
        st.tuples(st.integers(0, 6), st.integers(0, 6), st.lists(st.sampled_from(["yes", "no"]), max_size=3))
    )
)
def test_nothing_taught_shares_a_group_or_inputs_with_the_held_out_side(specs):
    traces = [
        trace(
            f"t{n}",
            [said(f"r{k}", v) for k, v in enumerate(values)],
            f"i{inputs}",
            tags={GROUP_TAG: f"g{group}"},
        )
        for n, (group, inputs, values) in enumerate(specs)
    ]
    found = gather(traces, QUESTION, {Part.REQUEST})
    held_out = [item for item in found.labelled if item.side is Side.HELD_OUT]
    assert not {item.group for item in found.teach} & {item.group for item in held_out}
    assert not {item.trace.content.inputs for item in found.teach} & {
        item.trace.content.inputs for item in held_out
    }
    lists = [found.teach, found.held_out, found.unresolved, found.withheld, found.unreadable]
    assert sorted(item.trace_id for items in lists for item in items) == sorted(
        t.trace_id for t in traces if t.assessments
    )
    assert gather(random.Random(0).sample(traces, len(traces)), QUESTION, {Part.REQUEST}) == found
