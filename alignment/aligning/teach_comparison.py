"""Two prompts side by side on the teach labels. These figures flatter, and never give a finding."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from alignment.aligning.rows import Row, given_values, has_model_labels, is_broken, is_fixed, row_of, truth_of
from alignment.domain.evidence import Labelled
from alignment.domain.scale import Scale
from alignment.domain.unit_nouns import unit_noun
from alignment.domain.verdict import Verdict
from alignment.judges.definition import Definition
from alignment.judging.judges import JudgeState, evidence_for
from alignment.judging.paying_once import AnswerLog
from alignment.optimizers.score_cuts import cuts_of, probabilities_at
from alignment.stats.agreement import Agreement, measure
from alignment.stats.wording import counted, labellers, number, percent
from alignment.store.connection import Store

FLATTERS = (
    "Teach-side figures flatter, since prompts are written to fit these traces. "
    "Only the held-out side can tell whether one is better."
)
_SURE = 0.9


@dataclass(frozen=True)
class TeachComparison:
    """Each row's `aligned` is the verdict of `definition`, and its `original` that of `parent`.

    A row that lacks either is in none of the figures. `run_id` is set where a draft was stored.
    """

    scale: Scale
    definition: Definition
    parent: Definition
    rows: tuple[Row, ...]
    run_id: str | None = None

    def __repr__(self) -> str:
        return f"TeachComparison({self.run_id!r}, {self.sentence!r})"

    @cached_property
    def paired(self) -> list[Row]:
        return [row for row in self.rows if row.original and row.aligned]

    @property
    def fixed(self) -> list[Row]:
        return list(filter(is_fixed, self.paired))

    @property
    def broken(self) -> list[Row]:
        return list(filter(is_broken, self.paired))

    @property
    def still_wrong(self) -> list[Row]:
        return [r for r in self.paired if r.aligned and r.aligned.value != r.value and not is_broken(r)]

    @property
    def errors(self) -> list[Row]:
        return [row for row in self.rows if row.error]

    @property
    def disputed(self) -> list[Row]:
        """The labels that the judge is sure are wrong, unless a meeting or the owner has settled them.

        Both prompts must differ from the label. With no score, the judge is taken to be sure where the
        prompts differ and give the same answer.
        """

        def is_sure(before: Verdict, after: Verdict) -> bool:
            cuts = cuts_of(self.definition)
            if chances := after.probabilities or probabilities_at(self.scale, cuts, after.rationale):
                return max(chances) >= _SURE
            return before.value == after.value and self.parent.digest != self.definition.digest

        return [
            row
            for row in self.still_wrong
            if row.original and row.aligned and is_sure(row.original, row.aligned)
            if not any(label.is_adjudication for label in row.labels)
        ]

    @cached_property
    def before(self) -> Agreement:
        return self._measured([row.original for row in self.paired])

    @cached_property
    def after(self) -> Agreement:
        return self._measured([row.aligned for row in self.paired])

    @property
    def sentence(self) -> str:
        wrong = len(self.still_wrong)
        traces = counted(len(self.paired), f"teach {unit_noun(self.definition.reads)}")
        failed = f" {len(self.errors):,} more had an error, which is no fail." * bool(self.errors)
        if self.parent.digest == self.definition.digest:
            return f"Wrong on {wrong:,} of {traces}.{failed}"
        changed = f"Fixed {len(self.fixed):,} and broke {len(self.broken):,}"
        return f"{changed}; {wrong:,} still wrong, of {traces}.{failed}"

    @property
    def figures_sentence(self) -> str:
        who = labellers(has_model_labels(self.paired))
        text = f"Agreement with {who} is {percent(self.after.accuracy)}, kappa {number(self.after.kappa)}"
        if self.parent.digest != self.definition.digest:
            text += f", against {percent(self.before.accuracy)}, kappa {number(self.before.kappa)}"
        return f"{text}; n = {self.after.n:,}."

    def _measured(self, verdicts: Sequence[Verdict | None]) -> Agreement:
        groups = [row.group for row in self.paired]
        return measure(self.scale, truth_of(self.paired), given_values(verdicts), groups)


def compare_prompts(
    store: Store,
    judge: JudgeState,
    definition: Definition,
    parent: Definition,
    errors: Mapping[str, str] | None = None,
) -> TeachComparison:
    """Compare any two versions, candidates or drafts, from stored verdicts on today's teach labels."""
    teach = evidence_for(store, judge).teach
    return compare_known(AnswerLog(store), judge.scale, teach, (parent, definition), errors or {})


def compare_known(
    log: AnswerLog,
    scale: Scale,
    teach: Sequence[Labelled],
    both: tuple[Definition, Definition],
    errors: Mapping[str, str],
) -> TeachComparison:
    """Compare a parent and its child on the verdicts that have been paid for. No model is called."""
    answers = [log.known(each, scale, (item.trace for item in teach)) for each in both]

    def row(item: Labelled) -> Row:
        before, after = (each[item.trace_id].verdict if item.trace_id in each else None for each in answers)
        return row_of(item, before, after, None if before and after else errors.get(item.trace_id))

    return TeachComparison(scale, both[1], both[0], tuple(map(row, teach)))
