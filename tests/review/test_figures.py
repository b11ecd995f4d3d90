"""Figures and sections of any review, however thin. No store is needed."""

import re
from dataclasses import replace
from types import SimpleNamespace

from hypothesis import given, settings
from hypothesis import strategies as some

from alignment.aligning.rows import Row
from alignment.aligning.sampling import picked_by
from alignment.domain.consensus import consensus
from alignment.domain.evidence import labels_with_origins
from alignment.domain.flags import FLAG_NAME, FLAGGED_JUDGE
from alignment.domain.label import Label
from alignment.domain.provenance import ORIGIN, Origin
from alignment.domain.question import Question
from alignment.domain.records import HUMAN, Assessment
from alignment.domain.scale import Scale
from alignment.domain.verdict import Verdict
from alignment.review import caveats
from alignment.review.agenda import most_telling
from alignment.review.figures import Figures
from alignment.review.review import Review
from alignment.stats.raters import ratings_of
from alignment.stats.wording import answer_and_evidence
from alignment.ui.review import sections

YES_NO = Scale.pass_fail()
SCALES = [YES_NO, Scale.categories(["a", "b", "c"]), Scale.grades([1, 2, 3, 4]), Scale.number()]


def row(n, answers, original, aligned, scale=YES_NO):
    labels = tuple(Label(f"{n}-{r}", str(n), f"rater_{r}", value) for r, value in enumerate(answers))
    before, after = (None if value is None else Verdict(value) for value in (original, aligned))
    value = consensus(labels, scale)
    return Row(str(n), f"g{n}", labels, value, before, after, None, 0, {"t": str(n % 2)}, None, n, "")


@some.composite
def reviews(draw):
    scale = draw(some.sampled_from(SCALES))
    value = some.sampled_from(scale.values or (0.0, 0.5, 2.0))
    names = draw(some.sampled_from([(), ("New",), ("Old", "New")]))
    verdicts = [some.none() | value if len(names) > place else some.none() for place in (1, 0)]
    drawn = draw(some.lists(some.tuples(some.lists(value, min_size=1, max_size=3), *verdicts), max_size=12))
    rows = tuple(row(n, *each, scale) for n, each in enumerate(drawn))
    return Review(Question("judge", "Good?", scale), names, rows)


@settings(max_examples=40)
@given(reviews())
def test_every_trace_is_accounted_for_and_every_click_opens_what_it_counts(review):
    figures = Figures(review)
    assert len(figures.counted) + len(figures.tied) + figures.missing == len(review.rows)
    said = [sections.overview(figures).lead, sections.raters(figures).lead, *caveats.caveats(figures)]
    if figures.counted:
        said += [sections.good_enough(figures, None).lead, sections.all_figures(figures).detail]
        for chart, judge in zip(sections.mistakes(figures).charts, figures.judges, strict=True):
            cells = dict(enumerate(count for line in judge.confusion for count in line))
            assert {k: len(p.rows) for k, p in chart.picks.items()} == {k: n for k, n in cells.items() if n}
    for cut in figures.cuts:
        (chart,) = sections.sliced(figures, cut.title).charts
        assert sum(len(pick.rows) for pick in chart.picks.values()) == len(figures.counted)
    assert not re.search("nan|None(?! of)", " ".join(said + caveats.alerts(figures)))


def test_an_open_result_says_what_ties_could_do_and_how_long_settling_it_takes():
    settled = [(["yes"], "yes", "yes")] * 10 + [(["no"], "no", "no")] * 7 + [(["no"], "yes", "no")] * 3
    rows = tuple(row(n, *each) for n, each in enumerate(settled + [(["yes", "no"], "yes", "no")] * 20))
    figures = Figures(
        Review(Question("j", "Good?", YES_NO), ("Old", "New"), rows, seconds_a_trace=180, run_id="r")
    )

    worst, best = (end.kappa_gain.value for end in figures.ties)
    assert worst < 0 < figures.comparison.kappa_gain.value < best
    assert " ".join(caveats.caveats(figures)).count("(99% interval") == 2
    assert "tied: 20 traces. However they fell" in " ".join(caveats.caveats(figures))
    # Each held-out label takes two labels of three minutes.
    assert f"{figures.comparison.more_labels / 20:.1f} hours" in caveats.effort_sentence(figures)


def test_the_most_telling_mistakes_come_first():
    false_fail = row(0, ["yes"], "no", "no")
    split = row(1, ["no", "no", "yes"], "yes", "yes")
    united = row(2, ["no", "no"], "yes", "yes")
    broken = row(3, ["yes"], "yes", "no")
    assert most_telling([false_fail, split, united, broken], YES_NO) == [broken, united, split, false_fail]


def figures_for(*kinds, names=("Old", "New"), scale=YES_NO, **more):
    """Each kind is a count, the raters' answers, and the two verdicts."""
    each = [kind for count, *kind in kinds for _ in range(count)]
    rows = tuple(row(n, *kind, scale) for n, kind in enumerate(each))
    return Figures(Review(Question("j", "Good?", scale), names, rows, **more))


CLEAR_GAIN = (40, ["yes"], "yes", "yes"), (20, ["no"], "no", "no"), (25, ["no"], "yes", "no")


def test_a_finding_must_hold_however_the_missing_verdicts_would_have_fallen():
    few = figures_for(*CLEAR_GAIN, (1, ["no"], None, None))
    assert few.comparison.finding == "better" and "1 of 86 labelled traces has no verdict" in few.headline
    for verdicts in ((None, None), ("no", None)):
        many = figures_for(*CLEAR_GAIN, (24, ["no"], *verdicts))
        assert many.comparison.finding == "inconclusive" and many.comparison.kappa_gain.low > 0
        assert "because 24 of 109 labelled traces have no verdict (including 24 failures):" in many.headline


def test_one_judge_claims_nothing_where_missing_verdicts_could_move_its_figure():
    right = (86, ["yes"], None, "yes"), (10, ["no"], None, "no")
    figures = figures_for(*right, (24, ["no"], None, None), names=("V1",), tolerable=0.5)
    assert figures.headline.startswith("It is not known how well V1 agrees")
    assert "anywhere from 80% to 100%" in caveats.alerts(figures)[0]
    assert "not yet known" in caveats.tolerance_sentence(figures)
    assert figures_for(*right, (1, ["yes"], None, None), names=("V1",)).headline.startswith("V1 agrees")


def test_a_finding_cannot_be_made_by_relabelling_what_was_opened():
    review = figures_for(*CLEAR_GAIN).review
    rows = tuple(replace(r, before_opening="yes") if int(r.trace_id) >= 72 else r for r in review.rows)
    figures = Figures(replace(review, rows=rows))
    assert figures.comparison.finding == "inconclusive" and "13 labels changed after" in figures.headline


def test_a_better_judge_that_passes_more_failures_says_both():
    good = (60, ["yes"], "no", "yes"), (20, ["yes"], "yes", "yes"), (3, ["no"], "yes", "yes")
    figures = figures_for(*good, (18, ["no"], "no", "no"), (8, ["no"], "no", "yes"))
    answer, _ = answer_and_evidence(figures.headline)
    assert answer.endswith("better than Old, but it passes more of the failures (38%, up from 10%).")
    assert (
        "passes more" not in figures_for(*good, (24, ["no"], "no", "no"), (2, ["no"], "no", "yes")).headline
    )


def test_only_a_judge_that_beats_the_baseline_can_stand_in_for_a_rater():
    yes, no, split = ["yes"] * 3, ["no"] * 3, ["yes", "yes", "no"]
    kinds = (134, yes, None, "yes"), (100, split, None, "yes"), (34, no, None, "no"), (23, no, None, "yes")
    weak = figures_for(*kinds, (40, split, None, "no"), names=("V1",))
    test = weak.alt_test()
    assert weak.judges[0].accuracy.value < weak.judges[0].baseline.estimate.value
    assert (test.winning_rate, test.passed) == (1, False)
    assert "is not shown to stand in for a rater, because" in caveats.stand_in_sentence(weak, test)
    assert figures_for(*kinds, names=("V1",)).alt_test().passed


def test_tie_breaks_decide_the_consensus_and_do_not_raise_the_raters_agreement():
    agreed = (40, ["yes"] * 2, None, "yes"), (40, ["no"] * 2, None, "no")
    tied = figures_for(*agreed, (20, ["yes", "no"], None, "no"), names=("V1",))
    third = Label("third", "", "rater_2", "no", metadata={ORIGIN: Origin.TIE_BREAK})
    rows = tuple(
        r if r.value else replace(r, labels=(*r.labels, third), value="no") for r in tied.review.rows
    )
    broken = Figures(replace(tied.review, rows=rows))
    assert (broken.raters, broken.rater_pairs) == (tied.raters, tied.rater_pairs)
    assert len(broken.counted) == 100


def test_missing_verdicts_are_counted_in_what_the_judge_reads():
    for names in (("Old", "New"), ("V1",)):
        figures = figures_for(*CLEAR_GAIN, (24, ["no"], None, None), names=names, noun="tool call")
        assert "24 of 109 labelled tool calls have no verdict" in figures.headline
        assert "trace" not in figures.headline


def test_a_limit_that_only_the_95_percent_interval_meets_names_the_interval_that_decides():
    figures = figures_for((40, ["no"], None, "no"), (40, ["yes"], None, "yes"), names=("V1",), tolerable=0.1)
    sentence = caveats.tolerance_sentence(figures)
    assert "not yet known" in sentence and "(0% to 9%)" in sentence and "99% interval, 0% to 14%" in sentence
    [chart] = sections.good_enough(figures, None).charts
    assert "99% intervals" in chart.caption and "0% to 14%" in chart.figure.to_json()


def test_a_tie_break_on_a_picked_trace_stays_out_of_the_raters_agreement():
    def answer(rater, value, time_ms, **metadata):
        return Assessment(rater, "j", value, HUMAN, rater, time_ms=time_ms, metadata=metadata)

    def labels(*answers):
        picked = Assessment("f", FLAG_NAME, "picked", HUMAN, "owner", metadata={FLAGGED_JUDGE: "j"})
        trace = SimpleNamespace(trace_id="t", assessments=(picked, *answers))
        return labels_with_origins(trace, Question("j", "Good?", YES_NO))

    third = answer("c", "no", 3, **{ORIGIN: Origin.TIE_BREAK})
    assert ratings_of(labels(answer("a", "yes", 1), answer("b", "no", 2), third)) == {"a": "yes", "b": "no"}
    assert picked_by(labels(third)) == "picked"
