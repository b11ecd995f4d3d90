"""Owners, experts and strangers, under each way of signing in."""

import re
import sys
import time
import uuid
from http.client import HTTPConnection
from pathlib import Path

import pytest
import requests
from click.testing import CliRunner
from mlflow.exceptions import MlflowException
from playwright.sync_api import expect

from alignment.access import Person
from alignment.aligning.aligning import align
from alignment.aligning.retired_labels import seen_trace_ids
from alignment.cli import main
from alignment.judging.judges import find_judge, judge_names
from alignment.labeling import invites
from alignment.review.meetings import start_meeting
from alignment.review.sharing import share_meeting, stop_sharing
from alignment.store import runs
from alignment.store.connection import connect
from alignment.ui import server as surroundings
from alignment.ui.screens import SCREENS
from tests.support import scenario
from tests.support.app_server import AppServer
from tests.support.identity_provider import IdentityProvider
from tests.support.labeling import LabelScreen, add_judge, add_numbered, stored_labels

PAGES = {path.stem for path in (Path(__file__).parents[2] / "pages").glob("*.py")}
OWNERS_SCREENS = sorted(PAGES - {"label", "chat", "shared"})


@pytest.fixture(scope="module")
def team(store_uri):
    store = connect(store_uri, f"team-{uuid.uuid4().hex[:8]}", create=True)
    add_judge(store)
    add_numbered(store, 60)
    return store


def serve(team, tmp_path_factory, *flags, **options):
    folder = tmp_path_factory.mktemp("team")
    return AppServer(team.uri, folder, "--experiment-id", team.experiment_id, *flags, **options)


@pytest.fixture(scope="module")
def by_invite(team, tmp_path_factory):
    with serve(team, tmp_path_factory, "--sign-in", "invite", "--owner", "Owner") as server:
        yield server


def raters(team):
    judges = (find_judge(team, name) for name in judge_names(team))
    return {label.rater for judge in judges for label in stored_labels(team, judge)}


def navigation(page):
    return page.get_by_test_id("stSidebarNav").get_by_role("link")


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--host 0.0.0.0", "Choose how people sign in"),
        ("--url https://samepage.example.com", "needs --sign-in"),
        ("--owner owner", "without --sign-in"),
        ("--sign-in invite", "--owner"),
        ("--sign-in invite --owner owner", "--experiment"),
        ("--sign-in invite --owner owner --host 0.0.0.0", "--url"),
        ("--sign-in proxy --owner owner", "--trusted-proxy"),
        ("--sign-in proxy --owner owner --trusted-proxy nonsense", "nonsense"),
        ("--sign-in oidc --owner owner", "--expert"),
    ],
)
def test_unsafe_settings_do_not_start(flags, cause, store_uri, monkeypatch):
    monkeypatch.setattr("alignment.cli.serve._launch", lambda *_: pytest.fail("It started."))
    result = CliRunner().invoke(main, ["serve", "--tracking-uri", store_uri, *flags.split()])
    assert result.exit_code == 1
    assert cause in result.stderr


def assert_shut_out(server, *paths, cookies=None):
    claims = {"X-Forwarded-Email": "Owner", "X-Samepage-Person": "owner@example.com"}
    upgrade = {"Connection": "Upgrade", "Upgrade": "websocket", "Sec-WebSocket-Version": "13"}
    upgrade["Sec-WebSocket-Key"] = "AAAAAAAAAAAAAAAAAAAAAA=="
    asked = [("GET", path, claims) for path in [*PAGES, "media/a", "_stcore/metrics", *paths]]
    asked += [("PUT", "_stcore/upload_file/a/b", claims), ("GET", "_stcore/stream", upgrade)]
    for method, path, headers in asked:
        reply = requests.request(
            method, f"{server.address}/{path}", headers=headers, cookies=cookies, timeout=30
        )
        # Streamlit has a 403 of its own for an upload without its token.
        assert reply.status_code == 403 and (headers is upgrade or "<h1>Samepage" in reply.text), path


def test_a_stranger_gets_nothing_even_on_loopback(by_invite, team):
    expired = invites.invite(team, "rater_expired", by_invite.address, days=1e-9)
    assert_shut_out(by_invite, "?invite=guess", expired.rpartition("/")[2], "auth/login")


@pytest.mark.parametrize("is_owner", [True, False])
def test_only_an_owner_reads_the_stores_own_words(is_owner, monkeypatch):
    shown = []
    monkeypatch.setattr(surroundings, "current_person", lambda: Person("rater_1", is_owner))
    monkeypatch.setattr(surroundings, "show_unsaved", lambda: None)
    monkeypatch.setattr("streamlit.error", lambda text, icon: shown.append(text))
    surroundings.show_error(MlflowException("a row with a verdict"))
    assert ["a verdict" in text for text in shown] == [is_owner]


def test_nothing_stored_lets_a_reader_sign_in(by_invite, team):
    token = invites.invite(team, "rater_stored", by_invite.address).rpartition("=")[2]
    stored = [value for record in runs.find(team, "invite") for value in record.tags.values()]
    assert invites.invited(team, token) == "rater_stored"
    assert not any(token in value or invites.invited(team, value) for value in stored)


def test_an_expert_labels_under_their_own_name_and_reaches_nothing_else(by_invite, team, store, page):
    add_judge(store, "secret")
    page.context.set_extra_http_headers({"X-Samepage-Person": "Owner"})
    page.goto(invites.invite(team, "Rater Ünë", by_invite.address))
    assert "invite" not in page.url
    rater_queue = LabelScreen(page, by_invite.url(store, "label", rater="Owner", judge="secret"))
    rater_queue.press("1")
    rater_queue.wait_until_saved()
    assert "Rater Ünë" in raters(team) and "Owner" not in raters(team)
    assert f"experiment={team.experiment_id}" in page.url
    for name in OWNERS_SCREENS:
        page.goto(f"{by_invite.address}/{name}")
        expect(page).to_have_url(re.compile(r"/label\b"))
        expect(navigation(page).filter(has_text=SCREENS[name].title)).to_have_count(0)


def test_an_owner_invites_and_revokes_and_that_ends_an_open_page(by_invite, team, page, browser):
    page.goto(invites.invite(team, "owner", by_invite.address))
    expect(navigation(page).filter(has_text="Readiness")).to_have_count(1)
    page.goto(f"{by_invite.address}/team")
    page.get_by_role("tab", name="Sessions and links").click()
    page.get_by_role("textbox", name="Raters, one a line").fill("owner\nrater_revoked")
    page.get_by_role("button", name="Start the session").click()
    expect(page.get_by_text("Their invite link brings this session.")).to_be_visible()
    link = page.locator("code", has_text="?invite=").inner_text()
    page.get_by_role("tab", name="Invites").click()
    expect(page.get_by_text("This is you")).to_be_visible()
    expect(page.get_by_role("button", name="Revoke")).to_have_count(len(invites.invites(team)) - 1)

    with browser.new_context() as context:
        rater_queue = LabelScreen(context.new_page(), link)
        assert rater_queue.trace_id
        page.get_by_role("button", name="Revoke").first.click()
        deadline = time.monotonic() + 60
        while context.request.get(by_invite.address).status != 403 and time.monotonic() < deadline:
            time.sleep(0.2)
        rater_queue.page.keyboard.press("1")
        expect(rater_queue.page.get_by_text("You are signed out", exact=True)).to_be_visible()
        expect(rater_queue.page.locator(".labeling")).not_to_contain_text(
            re.compile("are saved|once it is back")
        )
    assert "rater_revoked" not in raters(team)


def test_an_expert_reads_a_meeting_only_while_it_is_shared(by_invite, team, model, page):
    scenario.set_up(team, model, 40)
    alignment = align(team, scenario.JUDGE)
    meeting = start_meeting(team, scenario.JUDGE)
    page.goto(invites.invite(team, "rater_reading", by_invite.address))

    def opens(screen):
        deadline = time.monotonic() + 60
        while time.monotonic() < deadline:
            page.goto(f"{by_invite.address}/shared")
            if page.get_by_role("heading", level=1).inner_text() == screen:
                return True
        return False

    assert opens("Label")
    chairs_link = by_invite.url(team, "meeting", judge=scenario.JUDGE, meeting=meeting.id, step="4")
    page.goto(chairs_link)
    expect(page.get_by_text("This meeting is not shared with you")).to_be_visible()
    share_meeting(team, scenario.JUDGE, meeting.id)
    assert seen_trace_ids(team, scenario.JUDGE) == {row.trace_id for row in alignment.rows}
    assert opens("Meetings")
    page.goto(chairs_link)
    expect(page.get_by_text("No decision has been made yet")).to_be_visible()
    expect(page.get_by_text("Page not found")).to_have_count(0)
    expect(page.get_by_role("button", name=re.compile("Adopt|Reject|Report|Add"))).to_have_count(0)
    stop_sharing(team, scenario.JUDGE, meeting.id)
    assert opens("Label")


def test_only_the_trusted_proxy_says_who_is_who(team, tmp_path_factory, page):
    flags = ["--sign-in", "proxy", "--owner", "owner@example.com", "--expert", "*@example.com"]
    with serve(team, tmp_path_factory, *flags, "--trusted-proxy", "127.0.0.1") as server:

        def status(email, source="127.0.0.1", screen=""):
            connection = HTTPConnection("127.0.0.1", server.port, source_address=(source, 0))
            connection.request(
                "GET", f"/{screen}", headers={"X-Forwarded-Email": email, "X-Forwarded-For": "192.0.2.1"}
            )
            return connection.getresponse().status

        assert [status(email) for email in ("owner@example.com", "", "someone@example.org")] == [
            200,
            403,
            403,
        ]
        assert {status("someone@example.org", screen=name) for name in PAGES} == {403}
        if sys.platform == "linux":
            assert status("owner@example.com", source="127.0.0.2") == 403
        page.context.set_extra_http_headers({"X-Forwarded-Email": "rater_1@example.com"})
        rater_queue = LabelScreen(page, server.address)
        rater_queue.press("2")
        rater_queue.wait_until_saved()
    assert "rater_1@example.com" in raters(team)


def test_oidc_admits_owners_and_experts_and_no_other_account(team, tmp_path_factory, browser):
    flags = ["--sign-in", "oidc", "--owner", "owner@example.com", "--expert", "*@example.com"]
    server = serve(team, tmp_path_factory, *flags)
    server.env["HOME"] = str(server.folder)
    (server.folder / ".streamlit").mkdir()
    with IdentityProvider() as provider:
        (server.folder / ".streamlit" / "secrets.toml").write_text(f"""
            [auth]
            redirect_uri = "{server.address}/oauth2callback"
            cookie_secret = "{uuid.uuid4().hex}"
            client_id = "samepage"
            client_secret = "secret"
            server_metadata_url = "{provider.issuer}/.well-known/openid-configuration"
        """)
        with server:
            assert_shut_out(server)
            assert_shut_out(server, cookies={"_streamlit_user": "unsigned"})
            for email, is_verified, sees in [
                ("owner@example.com", True, "Readiness"),
                ("rater_2@example.com", True, "All saved"),
                ("owner@example.com", False, "This account has no access"),
                ("owner@example.com", None, "This account has no access"),
                ("someone@example.org", True, "This account has no access"),
            ]:
                provider.claims = {"email": email} | (
                    {} if is_verified is None else {"email_verified": is_verified}
                )
                with browser.new_context() as context:
                    page = context.new_page()
                    page.goto(server.address)
                    page.get_by_role("link", name="Sign in").click()
                    expect(page.get_by_text(sees).first).to_be_visible()
                    expect(navigation(page).filter(has_text="Judges")).to_have_count(int(sees == "Readiness"))
                    if "no access" in sees:
                        assert_shut_out(server, cookies={c["name"]: c["value"] for c in context.cookies()})
                    page.get_by_text(re.compile("Sign out|Use another account")).click()
                    expect(page.get_by_role("link", name="Sign in")).to_be_visible()
