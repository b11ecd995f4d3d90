"""A week later: the news on Home, the weekly note, and the archive of judges."""

import pytest
from mlflow.genai.scorers import delete_scorer
from playwright.sync_api import expect

import alignment
from alignment.clock import now_ms
from alignment.domain.case import Case
from alignment.domain.question import Question
from alignment.domain.scale import Scale
from alignment.labeling import invites, saving
from alignment.labeling.session_plan import DAY_MS, WEEK_MS, SessionPlan
from alignment.monitoring.alerts import AlertCause, Incident, raise_alert
from alignment.monitoring.settings import monitors
from alignment.operations import schedule
from alignment.overview import news, weekly_note
from alignment.review.meetings import add_action, start_meeting
from alignment.store.new_traces import NewTrace, trace_id_for, write_traces
from alignment.store.questions import save_question
from tests.support import scenario
from tests.support.labeling import add_judge, add_numbered
from tests.support.model_server import ModelServer, Raw
from tests.support.scenario import JUDGE
from tests.support.traces import add_traces


@pytest.fixture
def week(store, model):
    """Since a meeting, three traces came, and of two raters one labelled two of them."""
    scenario.set_up(store, model, 6)
    add_action(store, start_meeting(store, JUDGE), "Ask *legal* about refunds.", "owner")
    trace_ids = [trace_id_for(store, n) for n in range(3)]
    write_traces(store, [NewTrace(Case(each, each, "Hello."), time_ms=now_ms() + 1) for each in trace_ids])
    session = alignment.start_session(
        store, SessionPlan("Weekly", (JUDGE,), ("rater_1", "rater_2"), 4, weekly=True)
    )
    judge = alignment.find_judge(store, JUDGE)
    for trace_id, value in [(trace_ids[0], "no"), (trace_ids[0], "yes"), (trace_ids[1], "yes")]:
        saving.save_label(store, judge, trace_id, "rater_1", value, metadata={"samepage.session": session.id})
    return store


def later(monkeypatch, module, ms):
    monkeypatch.setattr(module, "now_ms", lambda: now_ms() + ms)


def test_the_news_and_the_note(week, monkeypatch, samepage):
    found = news.news(week)
    assert found.summary == "3 new traces, 2 new labels and no alert." and not found.behind
    later(monkeypatch, news, 4 * DAY_MS)
    found = news.news(week)
    assert (
        found.who_is_behind == "Behind with labeling: rater_2 (0 of 4)." and found.next_step.screen == "team"
    )
    raise_alert(week, JUDGE, Incident(AlertCause.STALLED, "No verdict for 3 hours."))
    assert news.news(week).alerts == 1 and news.news(week).next_step.screen == "monitor"

    assert "SAMEPAGE_WEBHOOK" in samepage("note", "--weekly", status=1)
    invites.invite(week, "rater_2", "https://samepage.test")
    statuses = [500, 200, 200]
    with ModelServer(lambda request: Raw(statuses.pop(0), {})) as hook:
        monkeypatch.setenv("SAMEPAGE_WEBHOOK", f"{hook.address}/hook")
        monkeypatch.setenv("SAMEPAGE_URL", "https://samepage.test")
        schedule._keep_weekly_note(week)
        assert len(statuses) == 3  # Nobody has asked for it.
        written = samepage("note", "--weekly")
        left = []
        for ms in (0, 60_000, DAY_MS, 2 * DAY_MS, 3 * WEEK_MS, 3 * WEEK_MS + DAY_MS):
            later(monkeypatch, weekly_note, ms)
            schedule._keep_weekly_note(week)
            left.append(len(statuses))
        assert left == [2, 2, 1, 1, 0, 0]
        assert samepage("note", "--no-weekly")["next_ms"] is None
    assert written["waiting"] == {"rater_1": 1, "rater_2": 1}  # Only one trace is left.
    assert written["text"].splitlines()[1:] == [
        "rater_1: 1 trace to label in “Weekly”.",
        "rater_2: 1 trace to label in “Weekly”.",
        f"Label them: https://samepage.test/label?experiment={week.experiment_id}",
    ]


def test_the_note_and_the_news_count_only_traces_that_exist(store, monkeypatch):
    judge, trace_ids = add_judge(store), add_numbered(store, 3)
    session = alignment.start_session(store, SessionPlan("Few", (judge.name,), ("rater_1",), target=50))
    later(monkeypatch, news, 4 * DAY_MS)
    for left, trace_id in zip((3, 2, 1), trace_ids, strict=True):
        assert alignment.weekly_note(store).waiting == {"rater_1": left} and alignment.news(store).behind
        saving.save_label(store, judge, trace_id, "rater_1", "no", metadata={"samepage.session": session.id})
    assert "Nothing is waiting" in alignment.weekly_note(store).text and not alignment.news(store).behind


def test_archived_and_deleted_judges_leave_the_list(store, model, samepage):
    def listed():
        return [each.name for each in alignment.standings(store)]

    add_traces(store, scenario.rows(1))
    for name in ("old", "gone"):
        alignment.create_judge(store, alignment.draft_judge(name, "Is it polite?", model="openai:/scripted"))
    save_question(store, Question("planned", "Is it short?", Scale.pass_fail()))
    alignment.start_monitor(store, "old", 0.5)
    delete_scorer(name="gone", experiment_id=store.experiment_id, version="all")
    assert samepage("judges", "archive", "old") == {"archived": ["old"], "deleted": ["gone"]}
    assert listed() == ["planned"] and not monitors(store)["old"].sample_rate
    assert "no judge called" in samepage("judges", "archive", "other", status=1)
    samepage("judges", "archive", "old", "--undo")
    alignment.create_judge(store, alignment.draft_judge("gone", "Is it polite?", model="openai:/scripted"))
    assert listed() == ["gone", "old", "planned"]


def test_home(week, app, page):
    page.goto(app.url(week))
    expect(page.get_by_text("3 new traces, 2 new labels and no alert.")).to_be_visible()
    expect(page.get_by_text("Still to do: Ask *legal* about refunds.")).to_be_visible()
    page.get_by_role("button", name="Archive").click()
    page.get_by_role("button", name="Archive it").click()
    expect(page.get_by_text("Close it first")).to_be_visible()
    alignment.close_session(week, "Weekly")
    page.get_by_role("button", name="Archive it").click()
    expect(page.get_by_role("heading", name=JUDGE)).to_have_count(0)
    page.goto(app.url(week, "judges"))
    expect(page.get_by_role("tab", name="New judge")).to_be_visible()
    page.goto(app.url(week))
    page.get_by_role("button", name="Archive (1)").click()
    page.get_by_role("button", name="Bring back").click()
    expect(page.get_by_role("heading", name=JUDGE)).to_be_visible()
