"""What each release stored still opens, and means the same."""

import pytest

import alignment
from alignment.aligning.aligning import request_of
from alignment.aligning.alignments import alignment_records, later_rows
from alignment.aligning.learning_curve import last_curve
from alignment.aligning.tolerances import tolerable_rate
from alignment.aligning.try_several import last_contest
from alignment.domain.flags import current_flags
from alignment.judging.lineage import taught_to
from alignment.judging.noise import measured_noise
from alignment.judging.verdicts import stored_verdicts
from alignment.labeling import invites
from alignment.labeling.sessions import list_sessions
from alignment.monitoring.settings import monitors
from alignment.monitoring.state import baseline_of, state_of
from alignment.monitoring.trend import trend
from alignment.review.adopting import adopted_version, last_decision
from alignment.review.meetings import load_meeting, meeting_records, open_actions
from alignment.review.minutes import Act
from alignment.store import index, registry, runs
from alignment.store.imports import past_imports
from alignment.store.paging import every
from alignment.store.runs import usage_of
from tests.fixtures.write_store import EXPERIMENT, STORES, unpack
from tests.support.scenario import JUDGE, QUESTION, RULE

pytestmark = pytest.mark.slow

KINDS = {"alert", "alignment", "contest", "curve", "evaluation", "import", "invite", "meeting", "monitor"}
KINDS |= {"noise", "question", "scoring", "session", "taught", "tolerance"}


@pytest.fixture(scope="module", params=["0.1.0", "0.2.0"])
def released(request, tmp_path_factory):
    from click.testing import CliRunner
    from mlflow.db import commands

    uri = unpack(STORES / f"{request.param}.tar.xz", tmp_path_factory.mktemp("released"))
    CliRunner().invoke(commands, ["upgrade", uri], catch_exceptions=False)  # As users do for a newer MLflow.
    return alignment.connect(uri, EXPERIMENT)


def test_it_holds_every_kind_of_record(released):
    found = every(lambda token: released.client.search_runs([released.experiment_id], page_token=token))
    assert {runs.record_of(run).kind for run in found} == KINDS


def test_labels_flags_and_the_team(released):
    found = alignment.readiness(released, JUDGE)
    assert found.counts == {"yes": 40, "no": 58}
    assert found.evidence.question.text == QUESTION
    assert sum(label.is_adjudication for item in found.evidence.labelled for label in item.labels) == 1
    traces = index.trace_infos(released)
    assert sorted(
        flag.kind for t in traces for flag in current_flags(t, JUDGE) if flag.rater == "rater_2"
    ) == [
        "cant_tell",
        "discuss",
    ]
    assert [t.expectations for t in traces if t.expectations] == [{"expected_facts": ["It takes a week."]}]
    assert [session.plan.raters for session in list_sessions(released)] == [("rater_1", "rater_2")]
    assert [(each.file, each.labels) for each in past_imports(released)] == [("replies.csv", 2)]
    assert len(invites.invites(released)) == 1


def test_alignments_keep_their_sides_verdicts_and_decisions(released):
    first, adopted, moved = registry.versions(released, JUDGE)
    newest, edited, *_ = records = alignment_records(released)
    aligned, *_ = [alignment.load_alignment(released, record.run_id) for record in records]
    assert (adopted_version(newest), last_decision(edited).act) == (2, Act.REJECT)
    assert aligned.comparison.finding == "better" and RULE in adopted.definition.instructions
    assert newest.tags["candidate"] == aligned.candidate.digest == adopted.definition.digest
    assert usage_of(newest) == aligned.usage and request_of(newest).model is None
    assert later_rows(released, newest.run_id)

    # Sides, and the keys of verdicts, are worked out anew from the traces.
    evidence = alignment.readiness(released, JUDGE).evidence
    taught = {row.trace_id for row in aligned.teach_rows}
    assert taught <= {item.trace_id for item in evidence.teach}
    assert {row.trace_id for row in aligned.rows} <= {item.trace_id for item in evidence.held_out}
    assert taught == taught_to(released, moved.definition).trace_ids
    judge = alignment.find_judge(released, JUDGE)
    paid_for = stored_verdicts(type(judge)(judge.question, first), (item.trace for item in evidence.labelled))
    assert taught <= paid_for.keys()
    assert measured_noise(released, JUDGE, first.definition.digest)
    assert last_contest(released, JUDGE).entries and last_curve(released, JUDGE).usage


def test_meetings_evaluations_and_monitors(released):
    [record] = meeting_records(released, JUDGE)
    assert load_meeting(released, JUDGE, record.run_id).briefing.labelled == 98
    assert [action.text for action in open_actions(released, JUDGE)] == ["Label 20 more."]
    assert tolerable_rate(released, JUDGE) == 0.1
    assert len(alignment.load_dataset(released, "questions").by_key) == 3
    [evaluation] = runs.find(released, "evaluation")
    assert alignment.load_evaluation(released, evaluation.run_id).run.run_id == evaluation.run_id
    monitor = monitors(released)[JUDGE]
    assert state_of(monitor).checked_ms and baseline_of(monitor, 2) and trend(released, monitor)
    assert [alert.cause for alert in alignment.open_alerts(released)] == ["stalled"]
    assert [standing.version for standing in alignment.standings(released)] == [3]
