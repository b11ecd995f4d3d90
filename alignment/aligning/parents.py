"""An edited candidate beside the candidate that it came from, on the held-out side.

Its finding is against the live version, which a harmful edit of a good candidate may still beat.
"""

from dataclasses import dataclass, replace

from alignment.aligning.alignments import Alignment, alignment_records, finished_record, load_alignment
from alignment.aligning.editing import EDITED_FROM
from alignment.aligning.finding import compare_rows
from alignment.stats.comparison import Comparison, Finding
from alignment.stats.wording import counted, gain
from alignment.store.connection import Store

_FINDINGS = {
    Finding.BETTER: "is better than",
    Finding.WORSE: "is worse than",
    Finding.INCONCLUSIVE: "is not shown to be better than",
}


@dataclass(frozen=True)
class AgainstParent:
    """`run_id` is the parent's alignment, whose candidate is the `original` of the `comparison`."""

    run_id: str
    comparison: Comparison

    @property
    def sentence(self) -> str:
        found = self.comparison
        return (
            f"This edit {_FINDINGS[found.finding]} the candidate that it came from. It fixed {found.fixed:,} "
            f"and broke {found.broken:,} of {counted(found.aligned.n, 'held-out trace')}; "
            f"kappa changed by {gain(found.kappa_gain)}."
        )


def against_parent(store: Store, alignment: Alignment) -> AgainstParent | None:
    """Compare on today's labels. None for any alignment but an edit of a measured candidate."""
    run_id = finished_record(store, alignment.run_id).tags.get(EDITED_FROM)
    if not any(each.run_id == run_id and each.is_finished for each in alignment_records(store)):
        return None
    assert run_id
    parent = load_alignment(store, run_id)
    if parent.candidate.digest in (alignment.original.digest, alignment.candidate.digest):
        return None
    theirs = {row.trace_id: row.aligned for row in parent.rows}
    rows = [replace(row, original=theirs.get(row.trace_id)) for row in alignment.rows]
    # The noise, the looks and the pool's verdicts belong to the other pair.
    basis = replace(alignment.basis, noise=None, looks=None)
    basis = replace(basis, sampling=replace(basis.sampling, is_own=False))
    return AgainstParent(run_id, compare_rows(alignment.question.scale, rows, basis))
