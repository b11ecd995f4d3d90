"""What a reader must know before trusting a review's figures, in sentences."""

from textwrap import shorten

from alignment.aligning.sampling import was_chosen_to_teach
from alignment.labeling.pace import duration
from alignment.review.figures import Figures
from alignment.review.pass_rate import AppPassRate, was_drawn
from alignment.stats import wording
from alignment.stats.alt_test import AltTest
from alignment.stats.comparison import finding_of
from alignment.stats.false_passes import ToleranceStatus, limit_interval, standing
from alignment.stats.raters import TENTATIVE_ALPHA
from alignment.stats.wording import counted, number, percent, share

_ERROR_CHARS = 200


def alerts(figures: Figures, *, may_quote: bool = True) -> list[str]:
    """Return what the headline alone would hide. Tags and errors can quote a trace."""
    review, found = figures.review, []
    if figures.missing and (figures.counted or figures.tied):
        missing = counted(figures.missing, f"labelled {review.noun}")
        left_out = f"Left out for a missing or failed verdict: {missing}."
        error = next((row.error for row in review.rows if row.error), "") if may_quote else ""
        left_out += bounds_sentence(figures)
        found.append(f"{left_out} {shorten(error, _ERROR_CHARS, placeholder='…')}".strip())
    if blind := figures.before_unblinding:
        found.append(_revised_sentence(sum(row.before_opening is not None for row in review.rows), blind))
    if figures.raters.too_low:
        found.append(
            f"The raters often disagree with each other (alpha is below {TENTATIVE_ALPHA}), so the labels "
            "are a weak yardstick. Improve the guidance first."
        )
    for cut in figures.cuts if review.is_paired else ():
        for part in figures.slices[cut.title]:
            if part.lost:
                where = "one tag" if cut.is_tag and not may_quote else f"“{part.title}” ({cut.title})"
                found.append(f"{review.subject} is clearly worse on {where}, n = {len(part.rows):,}.")
    if figures.counted and figures.length_bias.rewards_length:
        found.append(length_sentence(figures))
    return found


def caveats(figures: Figures) -> list[str]:
    review, noun, found = figures.review, figures.review.noun, []
    if figures.model_labelled:
        some = "All" if figures.model_labelled == len(review.rows) else f"{figures.model_labelled:,} of these"
        found.append(f"{some} {len(review.rows):,} {noun}s are model-labelled.")
    if review.uncounted:
        why = "Taught to the judge"
        why += ", or chosen to teach it" * any(map(was_chosen_to_teach, review.uncounted))
        found.append(f"{why}, so not counted: {counted(len(review.uncounted), noun)}.")
    drawn = sum(was_drawn(row.labels) or row.trace_id in review.sampling.drawn for row in figures.counted)
    if undrawn := len(figures.counted) - drawn:
        total = f"of the {counted(len(figures.counted), f'counted {noun}')}"
        origin = f"{undrawn:,} {total} did not come" if drawn else f"None {total} came"
        found.append(
            f"{origin} from the random order. The figures describe your traffic only if those are a fair "
            "sample of it."
        )
    if figures.is_weighted:
        found.append(
            "Some labels were drawn where two judges differ, so rates and the matrix are weighted back to "
            "your traffic. Counts of traces, such as those fixed and broken, are not."
        )
    if review.picked:
        found.append(f"Picked by a verdict or a person, so not counted: {counted(review.picked, noun)}.")
    if figures.tied:
        found.append(_ties_sentence(figures))
    if review.run_id and review.is_paired:
        allowed = "the earlier ones, and for each look" if review.candidates > 1 else "each look"
        paid = f" The gain's interval allows for {allowed}." * bool(review.looks)
        found.append(f"Candidates tried on this held-out set: {review.candidates}.{paid}")
    if review.names:
        unknown = "The judge's noise has not been measured."
        found.append(wording.noise_sentence(review.noise, noun) if review.noise else unknown)
    if review.other_sources:
        found.append(f"Other verdicts under this name, not used here: {', '.join(review.other_sources)}.")
    return found


def bounds_sentence(figures: Figures) -> str:
    """Return where agreement would lie if no verdict were missing. Empty where none is."""
    ends = [bound.accuracy.value for bound in figures.bounds if bound.accuracy and bound.confusion]
    return f" With them, agreement could be anywhere from {ends[0]:.0%} to {ends[1]:.0%}." if ends else ""


def effort_sentence(figures: Figures) -> str | None:
    seconds = figures.seconds_to_settle
    return f"That is about {duration(seconds)} of labeling at the team's pace." if seconds else None


def baseline_sentence(figures: Figures) -> str:
    baseline = share(figures.judges[0].baseline, figures.review.noun)
    return f"Always giving the commonest answer would agree on {baseline}."


def tolerance_sentence(figures: Figures) -> str:
    if not figures.scale.negatives:
        return "This scale does not say which answers are failures, so it has no false passes."
    false_pass, tolerable = figures.judges[-1].false_pass, figures.review.tolerable
    passed = f"Failures that the judge passes: {share(false_pass, figures.review.noun)}."
    if figures.bounds and (unjudged := figures.bounds[0].false_pass.n - false_pass.n):
        passed += f" Not counted: {counted(unjudged, 'failure')} without a verdict."
    if tolerable is None:
        return f"{passed} No limit is set. Set one on Agreement, under “Good enough?”."
    limit = f"{100 * tolerable:g}%"
    status = limit_standing(figures, tolerable)
    if status is not ToleranceStatus.NOT_YET_KNOWN:
        return f"The limit of {limit} is {status}. {passed}"
    if standing(false_pass, tolerable) is ToleranceStatus.NOT_YET_KNOWN:
        shown, wider = false_pass.estimate, limit_interval(false_pass)
        if shown and wider and not shown.low <= tolerable < shown.high:
            ends = f"{wider.low:.0%} to {wider.high:.0%}"
            passed += f" A limit is judged on the 99% interval, {ends}, to allow for repeated looks."
        passed += " Label more to find out."
    return f"Whether the judge meets the limit of {limit} is not yet known. {passed}"


def limit_standing(figures: Figures, tolerable: float) -> ToleranceStatus:
    """Hold the later judge to the false-pass limit, however the missing verdicts would have fallen."""
    possible = {standing(each.false_pass, tolerable) for each in (figures.judges[-1], *figures.bounds)}
    stands = len(possible) == 1 and not (figures.review.is_retired or figures.unreached)
    return possible.pop() if stands else ToleranceStatus.NOT_YET_KNOWN


def stand_in_sentence(figures: Figures, test: AltTest) -> str:
    is_hollow = test.passed and figures.raters.too_low
    caveat = " That says little, since the raters hardly agree with each other." * is_hollow
    return wording.alt_test_sentence(figures.review.subject, test) + caveat


def length_sentence(figures: Figures) -> str:
    bias, name = figures.length_bias, figures.review.subject
    claim = "favours" if bias.rewards_length else "is not shown to favour"
    return (
        f"{name} {claim} longer replies among those labelled alike: "
        f"correlation {number(bias.correlation)}, n = {bias.n:,}."
    )


def pass_rate_sentence(found: AppPassRate) -> str:
    if not found.labelled.n:
        return (
            "The app's pass rate is not known: no held-out label is known to be drawn by chance. "
            "Labels given on the Label screen, in its random order, will tell."
        )
    labels = counted(found.labelled.n, "held-out label")
    basis = (
        f"{found.source} passes {share(found.judged)} on the held-out half, corrected by {labels}."
        if found.judged
        else f"That is from {labels}, weighted by the verdicts on all the traces that settling scored."
        if found.labelled.weighted
        else f"That is from {labels} alone; a judge's verdicts on all traces would sharpen it."
    )
    undrawn = f" Left out: {counted(found.undrawn, 'label')} not from the random order." * bool(found.undrawn)
    until = f" up to {wording.moment(found.until_ms)}" if found.until_ms else ""
    return f"The app passes on {percent(found.estimate)} of its traces{until}. {basis}{undrawn}"


def _revised_sentence(changed: int, blind: Figures) -> str:
    both = blind.comparison
    gain = f", a gain of {wording.gain(both.kappa_gain, both.confidence)}" if both else ""
    kappa = number(blind.judges[-1].kappa if blind.judges else None)
    return (
        f"{counted(changed, 'label')} changed after the verdict was opened, which tends to flatter a judge. "
        f"With the earlier labels kappa is {kappa}{gain}, n = {len(blind.counted):,}."
    )


def _ties_sentence(figures: Figures) -> str:
    left_out = f"Left out because the raters are tied: {counted(len(figures.tied), figures.review.noun)}."
    if not figures.ties:
        return left_out
    worst, best = (
        f"{wording.gain(e.kappa_gain, e.confidence)}, {finding_of(e.kappa_gain)}" for e in figures.ties
    )
    return f"{left_out} However they fell, the gain would lie between {worst}, and {best}."
