"""`guidelines`: learn where the experts draw the line, and short rules for what the judge misses.

A model reads the teach labels once and writes the rules. The judge is then run on the teach side with and
without them, and only what raises its agreement is kept.
"""

from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean

from alignment.domain.digest import digest
from alignment.domain.scale import Scale
from alignment.errors import SamepageError
from alignment.judges.definition import Definition
from alignment.judges.models import is_chat_model
from alignment.optimizers.case_text import chars_read, is_shown
from alignment.optimizers.guidelines.bias_rule import OPENING, bias_rule
from alignment.optimizers.guidelines.checking import CheckFailed, DraftCheck, DraftOutcome
from alignment.optimizers.guidelines.drafts import Draft, Judged
from alignment.optimizers.guidelines.examples import with_helpful_examples
from alignment.optimizers.guidelines.pruning import check_rules
from alignment.optimizers.guidelines.writing import WritingFailed, write_rules
from alignment.optimizers.interface import AskModel, Lesson, Rejected, TeachExample
from alignment.optimizers.learned_text import guidelines_in, room_for_learning, with_learned
from alignment.optimizers.score_cuts import is_score_guideline, score_guideline, with_cuts
from alignment.stats.wording import counted

# The share of resamples of the teach side in which kappa must rise. Cuts are tested on labels that they
# were not fitted on. Guidelines are not, and a weak model's verdicts move with any change to its prompt,
# so they need more: one fixed verdict alone gives 0.82.
_FOR_CUTS = 0.7
_FOR_GUIDELINES = 0.85
_FOR_GUIDELINES_OVER_CUTS = 0.6


def learn_guidelines(
    original: Definition, scale: Scale, examples: Sequence[TeachExample], ask: AskModel, writer: Definition
) -> Lesson:
    """Return the judge with what helped on `examples`. `writer` gives the model that writes guidelines."""
    judged, errors = _judge(original, scale, examples, ask)
    mistakes = sum(case.is_mistake for case in judged)
    studied = f"{counted(mistakes, 'mistake')} in {counted(len(judged), 'teach label')}"
    remark = (
        f" The judge failed on {counted(len(errors), 'other teach trace')}. {errors[0]}" if errors else ""
    )
    if not mistakes:
        agreed = f"The judge already agrees with all {len(judged)} teach labels"
        return Lesson(original, f"{agreed}, so there is nothing to learn. Keep it as it is.{remark}")
    if len({case.example.group for case in judged if case.is_mistake}) < 2:
        reason = "Checking a guideline takes mistakes on at least two unrelated traces"
        return Lesson(original, f"{reason}, and the judge made {studied}. Label more traces.{remark}")

    check = DraftCheck(scale, judged, ask)
    bare = _without_cuts_or_examples(original, judged)
    scored = check.scored(bare) if is_chat_model(original) else None
    failure: SamepageError | None = None
    try:
        rules = write_rules(bare, scale, judged, writer, ask)
    except WritingFailed as error:  # A model too weak to write may still follow cuts, or the counted rule.
        rules, failure = [], error
    if not scored and not any(each.text.startswith(OPENING) for each in bare.guidelines):
        rules += filter(None, [bias_rule(judged, scale)])
    best = scored if scored and check.confidence(scored) >= _FOR_CUTS else None
    rejected: list[Rejected] = []
    try:
        guided, rejected = check_rules(bare.with_rules(rules), scored, check)
    except CheckFailed as error:
        guided, failure = None, error
    if guided and _beats(guided, best, check):
        best = guided
    if not scored:
        best = with_helpful_examples(best or DraftOutcome(bare, check.before), check) or best
    in_use = {rule.text for rule in best.draft.rules} if best else set()
    rejected = [each for each in rejected if each.text not in in_use]

    if check.failures and not isinstance(failure, CheckFailed):
        remark += f" {check.failures}"
    drawn = f"{counted(len(rules), 'guideline')} written to correct the judge's {studied}"
    if best:
        lesson = _lesson(original, check, best, drawn)
        summary = f"{lesson.summary}{remark} {failure or ''}".strip()
        return replace(lesson, summary=summary, rejected=tuple(rejected))
    if failure:
        raise failure
    why = "the model wrote no new guideline"
    if rules:
        why = f"adding {counted(len(rules), 'guideline')} did not help"
    summary = f"The judge is unchanged. It made {studied}, and {why}."
    if scored:
        summary += " Having it score each case from 0 to 100 did no better."
    summary += " Next, read its mistakes and edit the prompt on Align, or try a stronger model."
    return Lesson(
        original, summary + remark, rejected=tuple(rejected), scores=scored.scores if scored else {}
    )


def _judge(
    original: Definition, scale: Scale, examples: Sequence[TeachExample], ask: AskModel
) -> tuple[list[Judged], list[str]]:
    """Return the verdicts in a fixed random order, and the errors.

    A case that the judge holds as an example is judged without the examples.
    """
    without_examples = with_learned(original, guidelines_in(original), ())
    judged = []
    for definition, shown in ((original, False), (without_examples, True)):
        if some := [example for example in examples if is_shown(example.judge_input, original) is shown]:
            judge_inputs = [example.judge_input for example in some]
            answers = ask(definition, scale, judge_inputs, "Running the judge on the teach side")
            judged += [Judged(*pair) for pair in zip(some, answers, strict=True)]
    if all(case.answer.error for case in judged):
        cause = judged[0].answer.error if judged else "There is none."
        raise SamepageError(f"The judge failed on every teach trace. {cause}")
    answered = sorted((case for case in judged if not case.answer.error), key=lambda c: digest(c.trace_id))
    return answered, [case.answer.error for case in judged if case.answer.error]


def _without_cuts_or_examples(original: Definition, judged: Sequence[Judged]) -> Draft:
    earlier = [guideline for guideline in guidelines_in(original) if not is_score_guideline(guideline)]
    room = room_for_learning(fmean(chars_read(case.example.judge_input, original.reads) for case in judged))
    return Draft(with_learned(original, earlier, ()), max(room, sum(len(each.text) for each in earlier)))


def _beats(guided: DraftOutcome, cuts_alone: DraftOutcome | None, check: DraftCheck) -> bool:
    return check.confidence(guided) >= _FOR_GUIDELINES and (
        not cuts_alone or check.confidence(guided, cuts_alone) >= _FOR_GUIDELINES_OVER_CUTS
    )


def _lesson(original: Definition, check: DraftCheck, best: DraftOutcome, drawn: str) -> Lesson:
    definition, guidelines = best.draft.definition, best.draft.guidelines
    new = sum(any(rule.text == guideline.text for rule in best.draft.rules) for guideline in guidelines)
    summary = f"Kept {new} of {drawn}"
    if best.draft.examples:
        summary += f", with {counted(len(best.draft.examples), 'example')}"
    if earlier := [each for each in guidelines_in(original) if not is_score_guideline(each)]:
        summary += f", and {len(guidelines) - new} of its {counted(len(earlier), 'earlier guideline')}"
    if best.scores:
        definition = with_cuts(definition, check.scale, best.cuts)
        fixed = tuple(key for key, gain in check.gains(check.before, best.answers).items() if gain > 0)
        guidelines += (replace(score_guideline(check.scale, best.cuts), trace_ids=fixed),)
    if best.cuts:
        summary += f". It scores each trace from 0 to 100, and cuts at {', '.join(map(str, best.cuts))}"
    return Lesson(definition, f"{summary}.", guidelines, tuple(best.draft.examples), scores=best.scores)
