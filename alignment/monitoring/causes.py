"""What tells the causes apart: the judge's verdicts on a fixed set, and experts' labels on live traces."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from alignment.aligning.sampling import label_sampling
from alignment.domain.after_unblinding import blind_value
from alignment.domain.evidence import gather
from alignment.domain.flags import FlagKind, current_flags
from alignment.domain.label import current_labels
from alignment.domain.provenance import Origin
from alignment.domain.records import TraceInfo
from alignment.domain.scale import Value
from alignment.domain.sides import Side, place_in_order, side_of
from alignment.domain.verdict import verdict_of
from alignment.judging.judges import JudgeState, evidence_for
from alignment.judging.lineage import taught_to
from alignment.judging.noise import ask_again, measure_noise
from alignment.labeling.lists import add_to_list
from alignment.labeling.saving import requeue
from alignment.labeling.session_plan import DAY_MS
from alignment.monitoring.alerts import AlertCause, Incident
from alignment.monitoring.sample import verdict_assessment
from alignment.progress import Progress
from alignment.stats.judge_drift import Errors, Share
from alignment.stats.wording import labellers, share
from alignment.store import live_traffic
from alignment.store.connection import Store
from alignment.store.judged_units import judged_units
from alignment.store.traces import load_traces, trace_info_of

SPOT_CHECKS_A_DAY = 5
LABELS_COMPARED = 100
TRACES_AN_ALERT = 20
_MOST_WAITING = 25
_SPOT_CHECK_MS = 90 * DAY_MS


@dataclass(frozen=True)
class Baseline:
    """A version on its held-out labels when monitoring met it. `flips` is how it differed from itself."""

    judged: Share
    errors: Errors
    flips: Share
    is_model_labelled: bool


@dataclass(frozen=True)
class FixedSet:
    """The traces that the judge is asked about each day, with the first verdict and the group of each."""

    verdicts: Mapping[str, Value]
    groups: Mapping[str, str]


@dataclass(frozen=True)
class WindowComparison:
    """The present set beside the baseline. `chance` is that of so large a difference, had nothing changed."""

    chance: float
    incident: Incident
    errors: Errors | None = None


def measure_baseline(
    store: Store, judge: JudgeState, fewest: int, progress: Progress
) -> tuple[Baseline, FixedSet] | None:
    """Run the judge twice on its held-out labels, which gives its baseline and noise floor.

    It returns None short of the `fewest` labels.
    """
    evidence, taught = evidence_for(store, judge), taught_to(store, judge.require_live().definition)
    if sum(not taught.covers(item.trace) for item in evidence.held_out) < fewest:
        return None
    verdicts = measure_noise(store, judge.name, repeats=2, progress=progress).verdicts
    items = [item for item in evidence.held_out if item.trace_id in verdicts]
    flips = Share.of([len(set(verdicts[i.trace_id])) > 1 for i in items], [i.group for i in items])
    fixed = FixedSet(
        {i.trace_id: verdicts[i.trace_id][0] for i in items}, {i.trace_id: i.group for i in items}
    )
    sampling = label_sampling(store, judge.name)
    blind = [
        (item, value)
        for item in filter(sampling.counts, items)
        if (value := blind_value(item, judge.question)) is not None
    ]
    experts = [not judge.scale.is_negative(value) for _, value in blind]
    judged = [not judge.scale.is_negative(fixed.verdicts[item.trace_id]) for item, _ in blind]
    groups = sampling.sample([item for item, _ in blind])
    is_model_labelled = any(label.is_model_labelled for item, _ in blind for label in item.labels)
    return Baseline(
        Share.of(judged, groups), Errors.of(experts, judged, groups), flips, is_model_labelled
    ), fixed


def rerun_judge(
    store: Store, judge: JudgeState, baseline: Baseline, fixed: FixedSet, progress: Progress
) -> WindowComparison | None:
    """Compare the judge with its first verdicts on the fixed set.

    An error is no change, and it returns None if all are errors.
    """
    labelled = {item.trace_id: item.trace for item in evidence_for(store, judge).labelled}
    # A conversation is read as it was labelled, since a turn added later is no change in the judge.
    traces = [labelled.get(each, each) for each in fixed.verdicts]
    if not (verdicts := ask_again(store, judge, traces, "Running the judge on its fixed set", progress)):
        return None
    is_changed = {each: value != fixed.verdicts[each] for each, value in sorted(verdicts.items())}
    changed = Share.of(list(is_changed.values()), [fixed.groups[each] for each in is_changed])
    evidence = (
        f"Asked again about its labelled traces, the judge changed its verdict on {share(changed.rate)}. "
        f"At the start, chance alone changed {share(baseline.flips.rate)}."
    )
    trace_ids = tuple(filter(is_changed.get, is_changed))[:TRACES_AN_ALERT]
    return WindowComparison(
        changed.chance_given(baseline.flips), Incident(AlertCause.JUDGE, evidence, trace_ids)
    )


def spot_checks(store: Store, judge: JudgeState, now_ms: int) -> list[TraceInfo]:
    """Return the live traces that were sent to the experts, the newest first."""
    drawn = live_traffic.drawn_since(store, now_ms - _SPOT_CHECK_MS)
    return [trace for trace in drawn if current_flags(trace, judge.name, FlagKind.SPOT_CHECK)]


def waiting(judge: JudgeState, sent: Iterable[TraceInfo]) -> int:
    return sum(
        not (current_labels(t, judge.name, judge.scale) or current_flags(t, judge.name, FlagKind.CANT_TELL))
        for t in sent
    )


def send_spot_checks(
    store: Store, judge: JudgeState, scored: Sequence[TraceInfo], sent: Sequence[TraceInfo], now_ms: int
) -> int:
    """Send the experts a few live traces a day, drawn whatever their verdict, and count them.

    They are held-out traces, so no version learns them.
    """
    times = (flag.time_ms for t in sent for flag in current_flags(t, judge.name, FlagKind.SPOT_CHECK))
    due = min((now_ms - max(times, default=0)) * SPOT_CHECKS_A_DAY // DAY_MS, SPOT_CHECKS_A_DAY)
    if (due := min(due, _MOST_WAITING - waiting(judge, sent))) <= 0:
        return 0
    sent_ids = {trace.trace_id for trace in sent}
    new = (t for t in scored if t.trace_id not in sent_ids and not current_labels(t, judge.name, judge.scale))
    drawn = judged_units(
        store, sorted(new, key=lambda t: place_in_order(t.trace_id))[: 10 * due], judge.reads
    )
    chosen = [trace.trace_id for trace in drawn if side_of(trace) is Side.HELD_OUT][:due]
    live_traffic.mark_drawn(store, chosen)
    requeue(store, judge, chosen, FlagKind.SPOT_CHECK)
    if chosen:  # A list reaches the experts whose session has other judges or other traces, too.
        add_to_list(store, judge, chosen, Origin.SPOT_CHECK)
    return len(chosen)


def compare_experts(
    store: Store, judge: JudgeState, baseline: Baseline, sent: Sequence[TraceInfo], since_ms: int
) -> WindowComparison | None:
    """Compare the judge's errors on the newest labelled spot checks with those at release."""
    version, scale = judge.require_live(), judge.scale
    judged: dict[str, bool] = {}
    for trace in sent:
        found = verdict_assessment(judge, trace) or verdict_assessment(judge, trace, scheduled_only=True)
        if not found or found[1] != version.number or found[0].time_ms < since_ms:
            continue
        verdict = verdict_of(found[0], scale)
        if verdict and current_labels(trace, judge.name, scale) and len(judged) < LABELS_COMPARED:
            judged[trace.trace_id] = not scale.is_negative(verdict.value)
    evidence = gather(
        judged_units(store, (t for t in sent if t.trace_id in judged), judge.reads), judge.question, ()
    )
    taught = taught_to(store, version.definition)
    labelled = {
        item.trace_id: (not scale.is_negative(value), item.group)
        for item in evidence.held_out
        if item.trace_id in judged
        and not taught.covers(item.trace)
        and (value := blind_value(item, judge.question)) is not None
    }
    if not labelled:
        return None
    experts, groups = zip(*labelled.values(), strict=True)
    now, before = Errors.of(experts, [judged[each] for each in labelled], groups), baseline.errors
    who = labellers(evidence.is_model_labelled)

    def rise(errors: Share, earlier: Share, passed: bool) -> WindowComparison:
        theirs, its = ("passed", "failed") if passed else ("failed", "passed")
        text = (
            f"Of the live traces that {who} {theirs}, the judge {its} {share(errors.rate)}. "
            f"The baseline is {share(earlier.rate)}."
        )
        wrong = (each for each, (truth, _) in labelled.items() if truth == passed != judged[each])
        incident = Incident(AlertCause.STANDARD, text, tuple(wrong)[:TRACES_AN_ALERT])
        return WindowComparison(errors.chance_given(earlier), incident, now)

    both = rise(now.false_pass, before.false_pass, False), rise(now.false_fail, before.false_fail, True)
    return min(both, key=lambda each: (each.chance, -len(each.incident.trace_ids)))


def send_to_experts(store: Store, judge: JudgeState, trace_ids: Sequence[str]) -> int:
    """Put an alert's traces first on the Label screen, and count them. Labelled ones are asked again.

    An unlabelled held-out trace keeps its place: picking those by their verdict would bias every figure.
    """
    found = judged_units(
        store, (trace_info_of(trace.info) for trace in load_traces(store, trace_ids)), judge.reads
    )
    again = [trace.trace_id for trace in found if current_labels(trace, judge.name, judge.scale)]
    new = [t.trace_id for t in found if t.trace_id not in again and side_of(t) is Side.TEACH]
    requeue(store, judge, again)
    return len({*again, *new} & {*add_to_list(store, judge, [*again, *new], Origin.ALERT).trace_ids})
