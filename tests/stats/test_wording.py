"""What the finding's sentence tells the room."""

from alignment.domain.scale import Scale
from alignment.stats.comparison import compare
from alignment.stats.wording import finding_sentence


def compared(truth, original, aligned):
    return compare(Scale.pass_fail(), truth, original, aligned, list(map(str, range(len(truth)))))


def test_it_names_the_wider_interval_and_counts_both_sides_in_the_labels_to_come():
    truth = ["yes", "no"] * 15
    found = compared(truth, ["yes"] * 8 + truth[8:], ["yes"] * 4 + truth[4:])
    sentence = finding_sentence(found, False)
    assert f"(99% interval {found.kappa_gain.low:+.2f} to " in sentence
    assert f"About {found.more_labels} more labels, drawn where" in sentence
    assert f"About {found.more_labels} more labels would" in finding_sentence(
        found, False, ("v1", "v2"), "trace"
    )


def test_it_says_why_a_gain_is_undefined():
    found = compared(["no"] * 4, ["yes", "no"] * 2, ["no"] * 4)
    assert "the same answer on every trace" in finding_sentence(found, False)


def test_it_says_when_the_judges_never_differ():
    found = compared(["yes", "no"] * 2, ["yes"] * 4, ["yes"] * 4)
    assert "the same verdict on every one" in finding_sentence(found, False)
