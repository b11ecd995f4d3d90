"""Which questions one rater is asked, and in which session."""

from collections.abc import Iterable
from dataclasses import dataclass

from alignment.domain.case import Part
from alignment.domain.digest import digest
from alignment.domain.flags import is_example
from alignment.domain.label import rater_key
from alignment.domain.open_question import quotes_another_rater
from alignment.domain.records import TraceInfo, suggested_by
from alignment.judging.judges import JudgeState
from alignment.labeling.session_plan import LabelingSession, TraceChoice
from alignment.store.connection import Store, shown_uri


@dataclass(frozen=True)
class Assignment:
    """One rater's work. The first judge decides which teach traces are worth most.

    `list_judges` are the judges whose lists have reached the rater. They need not be among `judges`.
    """

    store: Store
    rater: str
    judges: tuple[JudgeState, ...]
    session: LabelingSession | None = None
    list_judges: tuple[JudgeState, ...] = ()

    @property
    def all_judges(self) -> dict[str, JudgeState]:
        return {judge.name: judge for judge in (*self.list_judges, *self.judges)}

    @property
    def session_id(self) -> str | None:
        return self.session.id if self.session else None

    @property
    def choice(self) -> TraceChoice:
        return self.session.plan.traces if self.session else TraceChoice()

    @property
    def reads(self) -> frozenset[Part]:
        return self.parts_read(judge.name for judge in self.judges)

    @property
    def key(self) -> str:
        """An id that stays while the rater has the same work, whatever becomes of the guidance."""
        return digest(self.scope, [judge.name for judge in self.judges], self.session_id)

    @property
    def scope(self) -> str:
        """The id under which a browser keeps unsaved answers. The store's password is no part of it."""
        return digest(shown_uri(self.store.uri), self.store.experiment_id, rater_key(self.rater))

    def parts_read(self, judges: Iterable[str]) -> frozenset[Part]:
        return frozenset(part for name in judges for part in self.all_judges[name].reads)

    def is_blind(self, name: str, trace: TraceInfo) -> bool:
        """Tell whether the rater can be shown what this judge reads, without another rater's words."""
        judge = self.all_judges[name]
        if is_example(trace) or quotes_another_rater(judge.question.guidance, trace, self.rater):
            return False
        authors = suggested_by(trace.assessments) if Part.EXPECTATIONS in judge.reads else ()
        return all(rater_key(author) == rater_key(self.rater) for author in authors)

    def counts(self, judge: str, session_id: str | None) -> bool:
        """Tell whether an answer to this question, asked in this session, counts towards the goal."""
        return session_id == self.session_id and any(judge == own.name for own in self.judges)
