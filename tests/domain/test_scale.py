from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from alignment.domain.scale import Kind, Scale
from alignment.domain.typed_scale import scale_from_text
from alignment.errors import SamepageError

YES_NO = Scale.pass_fail()
GRADES = Scale.grades([1, 2, 3, 4, 5])


@pytest.mark.parametrize(
    ("scale", "answer", "value"),
    [
        (YES_NO, True, "yes"),
        (YES_NO, " YES ", "yes"),
        (YES_NO, "Fail", "no"),
        (YES_NO, 0.0, "no"),
        (Scale.pass_fail(True, False), "false", False),
        (Scale.pass_fail("pass", "fail"), True, "pass"),
        (Scale.pass_fail("no", "yes"), True, "yes"),
        (Scale.pass_fail("no", "yes"), "pass", "no"),
        (Scale.categories(["true", "false", "unsure"]), "YES", "true"),
        (GRADES, 4.0, 4),
        (GRADES, "4.0", 4),
        (Scale.categories(["full_refusal", "ok"]), "Full Refusal", "full_refusal"),
        (Scale.number(0, 1), "0.25", 0.25),
    ],
)
def test_spellings_of_one_value(scale, answer, value):
    assert scale.read(answer) == value
    assert type(scale.read(answer)) is type(value)


@pytest.mark.parametrize("scale", [YES_NO, GRADES, Scale.number(0, 5)])
@pytest.mark.parametrize("answer", ["banana", None, 7, "", float("nan"), "inf", ["yes"], -1])
def test_answers_off_the_scale(scale, answer):
    assert scale.read(answer) is None


def test_true_is_not_the_grade_one():
    assert GRADES.read(True) is None


@pytest.mark.parametrize(
    ("answers", "kind", "values"),
    [
        (["YES", False], Kind.PASS_FAIL, ("yes", "no")),
        ([2, "5", 3.0], Kind.GRADES, (2, 3, 4, 5)),
        ([0.5, 1], Kind.NUMBER, ()),
        (["b", "A", "a "], Kind.CATEGORIES, ("A", "b")),
        ([True, "YES", "y", "N", False, "partly"], Kind.CATEGORIES, (False, "partly", "YES")),
    ],
)
def test_inferring_a_scale(answers, kind, values):
    scale = Scale.infer(answers)
    assert (scale.kind, scale.values) == (kind, values)


def test_free_text_has_no_scale():
    assert Scale.infer(f"remark {n}" for n in range(100)) is None


@given(
    st.lists(st.one_of(st.booleans(), st.integers(-3, 20), st.sampled_from(["yes", "No", "y", "a b", "A_B"])))
)
def test_an_inferred_scale_reads_every_answer(answers):
    scale = Scale.infer(answers)
    assert scale is None or all(scale.read(answer) is not None for answer in answers)


def test_typed_scales():
    assert scale_from_text(Kind.GRADES, "3, 1,2") == Scale(Kind.GRADES, (1, 2, 3), (1,))
    assert scale_from_text(Kind.PASS_FAIL, "", ["YES"]) == Scale.pass_fail("no", "yes")
    assert scale_from_text(Kind.CATEGORIES, "ok, Rude", ["rude"]).negatives == ("Rude",)


@pytest.mark.parametrize(
    ("listed", "negatives", "cause"),
    [
        ("a", None, "2 to 30"),
        ("a, A", None, "differ"),
        ("a, b", ["c"], "not on"),
        ("a, b", ["a", "b"], "must pass"),
    ],
)
def test_bad_scales_name_the_cause(listed, negatives, cause):
    with pytest.raises(SamepageError, match=cause):
        scale_from_text(Kind.CATEGORIES, listed, negatives)


@pytest.mark.parametrize(
    ("scale", "answer", "rank", "is_negative"),
    [
        (GRADES, "7", 6, False),
        (GRADES, 0, -1, True),
        (Scale.grades(["1", "2", "6"]), 3, 1.25, False),
        (Scale.grades([3, 2, 1]), 4, -1, True),
        (Scale.categories(["red", "green"]), "blue", 2, False),
        (Scale.number(0, 1), 1.5, 1.5, False),
    ],
)
def test_an_open_scale_places_a_verdict_that_no_rater_can_give(scale, answer, rank, is_negative):
    opened = replace(scale, is_open=True)
    assert scale.read_verdict(answer) is None and opened.read(answer) is None
    value = opened.read_verdict(answer)
    assert (opened.rank(value), opened.is_negative(value)) == (rank, is_negative)


@pytest.mark.parametrize("scale", [YES_NO, Scale.categories(["yes", "no", "rude"], ["rude"])])
def test_a_word_that_neither_passes_nor_fails_is_no_verdict(scale):
    read = replace(scale, is_open=True).read_verdict
    assert list(map(read, ["Yes.", "**No**", "Unable to evaluate"])) == ["yes", "no", None]
