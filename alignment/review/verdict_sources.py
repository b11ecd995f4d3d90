"""Whose verdicts are stored under a judge's name. Several judges can share one name, and are never mixed."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from alignment.aligning.retired_labels import is_retired, off_limits, together
from alignment.domain.copied_version import CopiedVersion
from alignment.domain.records import Assessment, TraceRecord
from alignment.domain.verdict import (
    JUDGE_DIGEST,
    JUDGE_VERSION,
    TAUGHT,
    Verdict,
    verdict_assessments,
    verdict_of,
)
from alignment.errors import SamepageError
from alignment.judging.judges import JudgeState
from alignment.judging.verdicts import key_of
from alignment.mlflow_internals.constants import SCORER_DIGEST, AssessmentMetadataKey
from alignment.store import imports, registry
from alignment.store.connection import Store
from alignment.store.registry import Version

Identity = tuple[str, ...]


@dataclass(frozen=True)
class Source:
    """One judge's verdicts, by trace id. `name` is "v2" for a version, else who signed the verdicts.

    `unfair` are the traces that may not test it. The `retired` among them were not taught to it, so they can
    give it a figure. `digest` is set for a judge that Samepage ran. `numbers` are all the versions that it
    has been, since a roll-back or a restore registers it again.
    """

    name: str
    verdicts: Mapping[str, Verdict]
    unfair: frozenset[str]
    version: int | None = None
    digest: str | None = None
    is_live: bool = False
    retired: frozenset[str] = frozenset()
    numbers: tuple[int, ...] = ()

    @property
    def title(self) -> str:
        return f"Version {self.name[1:]}" if self.digest else self.name


def find_sources(store: Store, judge: JudgeState, traces: Sequence[TraceRecord]) -> list[Source]:
    """Return recorded judges by name, then versions from the first, even those with no verdicts."""
    versions = registry.versions(store, judge.name)
    registered: dict[Identity, Version] = {(version.definition.digest,): version for version in versions}
    copied: dict[Identity, CopiedVersion] = {
        (each.digest,): each for each in imports.copied_versions(store, judge.name)
    }
    found: defaultdict[Identity, dict[str, Assessment]] = defaultdict(dict, {key: {} for key in registered})
    for trace in traces:
        for assessment in verdict_assessments(trace, judge.name):
            version = registered.get(identity := _identity(assessment))
            # A version's verdict lapses when what it read changes, such as an expectation.
            if version:
                current = verdict_assessments(trace, judge.name, key_of(version.definition, trace))
                holds = assessment in current
            else:
                holds = identity not in copied or trace.trace_id not in copied[identity].lapsed
            if holds:
                found[identity].setdefault(trace.trace_id, assessment)
    sources = {}
    for identity, assessments in found.items():
        verdicts = {key: v for key, each in assessments.items() if (v := verdict_of(each, judge.scale))}
        numbered = registered.get(identity) or copied.get(identity)
        name, number = _named(identity, assessments.values(), numbered.number if numbered else None)
        unfair, retired = _unfair(store, judge.name, identity, assessments, traces)
        digest = identity[0] if len(identity) == 1 else None
        is_live = judge.live is not None and digest == judge.live.definition.digest
        numbers = tuple(each.number for each in versions if each.definition.digest == digest)
        sources[identity] = Source(name, verdicts, unfair, number, digest, is_live, retired, numbers)
    return _told_apart(sources)


def default_source(sources: Sequence[Source]) -> Source | None:
    """Return the live version if it has verdicts, else the newest or fullest recorded judge, if any."""
    live = next((source for source in sources if source.is_live), None)
    if live and live.verdicts:
        return live
    # With a live version, an older one is no stand-in for it.
    recorded = [source for source in sources if source.verdicts and not (live and source.digest)]
    return max(recorded, key=lambda s: (s.version or 0, bool(s.digest), len(s.verdicts)), default=live)


def named_source(sources: Sequence[Source], name: str) -> Source:
    """Return the source of this name, else the judge that once had this version's number."""
    named = [source for source in sources if source.name == name]
    if found := named or [source for source in sources if name in (f"v{n}" for n in source.numbers)]:
        return found[0]
    hint = f"Choose: {', '.join(source.name for source in sources)}." if sources else "There are none yet."
    raise SamepageError(f"No verdicts come from '{name}'. {hint}")


def unfair_to_any(sources: Sequence[Source]) -> tuple[frozenset[str], frozenset[str]]:
    """Return the ids of the traces that may not test one of these, and of those that none was taught."""
    unfair = frozenset[str]().union(*(each.unfair for each in sources))
    return unfair, unfair.difference(*(each.unfair - each.retired for each in sources))


def _identity(assessment: Assessment) -> Identity:
    if ours := assessment.metadata.get(JUDGE_DIGEST):
        return (ours,)
    return (
        assessment.source_id,
        assessment.metadata.get(AssessmentMetadataKey.SCORER_VERSION, ""),
        assessment.metadata.get(SCORER_DIGEST, ""),
    )


def _named(identity: Identity, verdicts: Iterable[Assessment], number: int | None) -> tuple[str, int | None]:
    """A source's name and version. `number` is what the registry, or a copy of it, says."""
    if len(identity) == 1:
        number = number or max(_number(each.metadata.get(JUDGE_VERSION, "")) or 0 for each in verdicts)
        return f"v{number}", number
    signed, version, _ = identity
    return (signed or "recorded") + (f" v{version}" if version else ""), _number(version)


def _number(text: str) -> int | None:
    return int(text) if text.isdecimal() else None


def _unfair(
    store: Store,
    name: str,
    identity: Identity,
    verdicts: Mapping[str, Assessment],
    traces: Sequence[TraceRecord],
) -> tuple[frozenset[str], frozenset[str]]:
    """The ids of the traces that may not test this source, and of those among them that are only retired."""

    def could_be(digest: str | None, number: object, model: str) -> bool:
        """MLflow may have run one of our versions. Unless it says which, any on that model could be it."""
        if len(identity) == 1:
            return identity[0] == digest
        return identity[1] == str(number) if identity[1] else identity[0] == model

    versions = registry.versions(store, name)
    own = [v for v in versions if could_be(v.definition.digest, v.number, v.definition.model)]
    copied = [c.taught for c in imports.copied_versions(store, name) if could_be(c.digest, c.number, c.model)]
    taught = together(*(off_limits(store, version.definition, traces) for version in own), *copied)

    def is_unfair(trace: TraceRecord) -> bool:
        marked = (a for a in trace.assessments if TAUGHT in a.metadata and a.name == name)
        authors = ((a.metadata.get(JUDGE_DIGEST), a.metadata.get(JUDGE_VERSION), a.source_id) for a in marked)
        is_marked = trace.trace_id in verdicts and TAUGHT in verdicts[trace.trace_id].metadata
        return is_marked or any(could_be(*author) for author in authors) or taught.covers(trace)

    unfair = {trace.trace_id: trace for trace in traces if is_unfair(trace)}
    return frozenset(unfair), frozenset(key for key, trace in unfair.items() if is_retired(taught, trace))


def _told_apart(sources: Mapping[Identity, Source]) -> list[Source]:
    """Version numbers get reused, and one model can run several prompts, so a name may need more."""
    uses = Counter(source.name for source in sources.values())
    named = [
        replace(source, name=f"{source.name} {identity[-1][-6:]}".strip())
        if uses[source.name] > 1
        else source
        for identity, source in sources.items()
    ]
    return sorted(named, key=lambda source: (source.digest is not None, source.version or 0, source.name))
