import pytest
from hypothesis import given
from hypothesis import strategies as st

from alignment.domain.scale import Scale
from alignment.labeling.teach_order import LabelledText, TeachCandidate, next_to_teach

YES_NO = Scale.pass_fail()


def unlike(name, count, verdict=None, probabilities=()):
    return [TeachCandidate(f"{name}{n}", f"{name}{n}", verdict, probabilities) for n in range(count)]


def labels(passes, fails):
    """Labels on which the judge was right."""
    values = ["yes"] * passes + ["no"] * fails
    return [LabelledText(f"labelled{n}", value, value) for n, value in enumerate(values)]


def test_uncertain_cases_come_first():
    pool = unlike("sure", 20, "yes", (0.99, 0.01)) + unlike("close", 3, "yes", (0.55, 0.45))
    assert set(next_to_teach(YES_NO, pool, labels(10, 10), 3)) == {"close0", "close1", "close2"}


def test_likely_negatives_are_sought_only_while_negatives_are_scarce():
    pool = unlike("fail", 5, "no", (0.1, 0.9)) + unlike("close", 5, "yes", (0.6, 0.4))
    assert next_to_teach(YES_NO, pool, labels(15, 5), 1)[0].startswith("fail")
    assert next_to_teach(YES_NO, pool, labels(12, 8), 1)[0].startswith("close")


@pytest.mark.parametrize(("common", "rare"), [("yes", "no"), ("no", "yes")])
def test_bare_verdicts_get_both_passes_and_fails_covered(common, rare):
    chosen = next_to_teach(YES_NO, unlike(common, 100, common) + unlike(rare, 10, rare), [], 10)
    for verdict in (common, rare):
        assert sum(trace_id.startswith(verdict) for trace_id in chosen) >= 2


def test_with_text_alone_cases_like_the_known_negatives_are_sought():
    labelled = [LabelledText(f"glad to help with order{n}", "yes") for n in range(9)]
    labelled.append(LabelledText("sorry I cannot do that", "no"))
    pool = [TeachCandidate(f"help{n}", f"glad to help with parcel{n}") for n in range(20)]
    pool.append(TeachCandidate("refusal", "sorry I cannot discuss invoices"))
    assert next_to_teach(YES_NO, pool, labelled, 1) == ["refusal"]


@pytest.mark.parametrize(
    ("text", "copy"),
    [
        ("Where is my parcel? It left today.", "where is my parcel - it left today"),
        ("我的包裹在哪里", "我的包裹，在哪里？"),
    ],
)
def test_near_duplicates_wait_until_nothing_else_is_left(text, copy):
    twins = [TeachCandidate("text", text, "no", (0.5, 0.5)), TeachCandidate("copy", copy, "no", (0.5, 0.5))]
    others = unlike("sure", 3, "yes", (1.0, 0.0))
    assert next_to_teach(YES_NO, twins + others, [], 5)[-1] in {"text", "copy"}
    assert set(next_to_teach(YES_NO, twins + others, [LabelledText(text, None)], 5)[-2:]) == {"text", "copy"}


@given(
    st.sampled_from([YES_NO, Scale.categories(["a", "b", "c"]), Scale.grades([1, 2, 3]), Scale.number()]),
    st.integers(0, 12),
    st.data(),
)
def test_the_choice_is_full_distinct_and_independent_of_the_pools_order(scale, count, data):
    texts, values = st.text("ab 字", max_size=6), st.sampled_from([None, *(scale.values or [0.5])])
    drawn = data.draw(st.lists(st.tuples(texts, values), max_size=8))
    pool = [TeachCandidate(str(n), text, verdict) for n, (text, verdict) in enumerate(drawn)]
    labelled = data.draw(st.lists(st.builds(LabelledText, texts, values, values), max_size=5))
    chosen = next_to_teach(scale, pool, labelled, count)
    assert len(chosen) == len(set(chosen)) == min(count, len(pool))
    assert chosen == next_to_teach(scale, pool[::-1], labelled, count)
