"""What a copy of an experiment must know of a judge's version that stayed behind."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from alignment.domain.step_ids import id_in_copy
from alignment.domain.taught_traces import Taught


@dataclass(frozen=True)
class CopiedVersion:
    """`taught` covers all that may not measure it. On the `lapsed` traces, its verdicts no longer hold."""

    judge: str
    number: int
    digest: str
    model: str
    taught: Taught
    lapsed: frozenset[str] = frozenset()

    def moved(self, trace_ids: Mapping[str, str]) -> "CopiedVersion":
        """Return the same, about the traces' ids in the copy."""

        def moved(old: frozenset[str]) -> frozenset[str]:
            return frozenset(id_in_copy(each, trace_ids) for each in old)

        taught = replace(self.taught, trace_ids=moved(self.taught.trace_ids))
        return replace(self, taught=taught, lapsed=moved(self.lapsed))
