"""Starting labeling sessions, and following them."""

from contextlib import suppress
from datetime import date

import streamlit as st

from alignment.access import SignIn, current_access
from alignment.domain.label import rater_key
from alignment.errors import SamepageError
from alignment.judge_management.archive import active_names
from alignment.judging.judges import JudgeState
from alignment.labeling import invites, review_queues, sessions
from alignment.labeling.session_plan import LabelingSession, SessionPlan, TraceChoice
from alignment.stats.wording import counted
from alignment.store.connection import Store
from alignment.ui.auth_middleware import team_store
from alignment.ui.team.invites import app_address
from alignment.ui.text import plain
from alignment.ui.unsaved import forget, has_changes, kept
from alignment.ui.widgets import showing_failure

_STARTED = "sessions_started"


def show_sessions(store: Store, judge: JudgeState) -> None:
    """Draw the judge's open sessions, and the form that starts one."""
    _show_handed(store)
    found = [each for each in sessions.list_sessions(store) if judge.name in each.plan.judges]
    running = [each for each in found if each.is_open]
    for session in running:
        _show_session(store, judge, session)
    # A session that this visitor starts closes the form, and one that another starts does not.
    started, form = st.session_state.get(_STARTED, 0), f"session/{judge.name}/"
    is_open = st.session_state.setdefault(f"{form}open_{started}", not running or has_changes(form))
    with st.expander("Start a labeling session", expanded=is_open, key=f"new_session_{started}"):
        _start_session(store, judge, form)
    if closed := [each.plan.name for each in found if not each.is_open]:
        st.caption(plain(f"Closed: {', '.join(closed)}"))


def _show_session(store: Store, judge: JudgeState, session: LabelingSession) -> None:
    plan = session.plan
    with st.container(border=True):
        with st.container(horizontal=True, vertical_alignment="center"):
            st.subheader(plain(plan.name), anchor=False)
            st.button(
                "Close the session", key=f"close_{session.id}", on_click=_close, args=(store, plan.name)
            )
        st.markdown(f"{plain(plan.summary)} **{sessions.overlap_reached(store, session).summary}**")
        if current_access().sign_in is not SignIn.NONE and store.experiment_id != team_store().experiment_id:
            st.warning(
                plain(f"Only owners can label here. Experts reach '{team_store().experiment_name}' alone.")
            )
        for rater, done in sessions.session_counts(store, session).items():
            progress, link = st.columns([2, 3], vertical_alignment="center", gap="medium")
            progress.progress(
                min(done / plan.target, 1.0), f"**{plain(rater)}**: {done:,} of {plan.target:,}"
            )
            with link:
                _show_link(store, session, rater)
        st.caption("Send each rater their link. It also serves in later sessions.")
        if not review_queues.why_not_handed_over(session, [judge]):
            _offer_hand_over(store, session)


def _close(store: Store, name: str) -> None:
    with suppress(SamepageError):  # Someone else has just done so.
        sessions.close_session(store, name)


def _show_link(store: Store, session: LabelingSession, rater: str) -> None:
    """Draw the rater's link. An invite link can be shown only to whoever has just made it."""
    if current_access().sign_in is not SignIn.INVITE:
        st.code(sessions.rater_link(app_address(), store, rater), language=None, wrap_lines=True)
    elif (link := _new_links().get(rater)) and invites.invited(team_store(), link.rpartition("=")[2]):
        st.code(link, language=None, wrap_lines=True)
    else:
        is_invited = rater_key(rater) in {rater_key(each.name) for each in invites.invites(team_store())}
        with st.container(horizontal=True, vertical_alignment="center"):
            st.markdown("Their invite link brings this session." if is_invited else "They have no link yet.")
            label = "Make another link" if is_invited else "Make their link"
            st.button(label, key=f"link_{session.id}_{rater}", on_click=_make_link, args=(rater,))


def _make_link(rater: str) -> None:
    _new_links()[rater] = invites.invite(team_store(), rater, app_address(), replace=False)


def _new_links() -> dict[str, str]:
    links: dict[str, str] = st.session_state.setdefault("new_invite_links", {})
    return links


def _offer_hand_over(store: Store, session: LabelingSession) -> None:
    tool = "Databricks" if store.is_databricks else "MLflow"
    about = f"For experts who work in {tool}. Each gets a queue of traces there, and this session closes."
    title = f"Hand over to {tool}’s review queues"
    if st.button(title, key=f"hand_over_{session.id}", help=about):
        with showing_failure(), st.spinner("Filling the queues"):
            queues = review_queues.hand_over(store, session.plan.name)
            st.session_state[f"handed_{store.experiment_id}"] = queues
            st.rerun()


def _show_handed(store: Store) -> None:
    if queues := st.session_state.get(f"handed_{store.experiment_id}"):
        st.success(f"Handed over. {review_queues.next_steps(store)}")
        for queue in queues:
            who, where = st.columns([2, 3], vertical_alignment="center", gap="medium")
            who.markdown(f"**{plain(queue.rater)}**: {counted(queue.traces, 'trace')}")
            where.code(queue.link or queue.name, language=None, wrap_lines=True)


def _start_session(store: Store, judge: JudgeState, form: str) -> None:
    who, how_many = st.columns(2, gap="large")
    with who:
        raters = st.text_area("Raters, one a line", placeholder="rater_1\nrater_2", **kept(f"{form}raters"))
        field = kept(f"{form}name", f"{judge.name}, {date.today()}")
        name = st.text_input("The session’s name", max_chars=sessions.MAX_NAME_CHARS, **field)
    with how_many:
        names, field = sorted({*active_names(store), judge.name}), kept(f"{form}judges", [judge.name])
        judges = st.multiselect("Judges whose questions are asked", names, **field)
        field = kept(f"{form}target", SessionPlan.target)
        target = st.number_input("Traces for each rater", 1, sessions.MAX_TARGET, step=10, **field)
        why = "These traces show how well the raters agree with each other."
        field = kept(f"{form}overlap", round(100 * SessionPlan.overlap))
        overlap = st.slider("Share that two raters label", 0, 100, step=5, format="%d%%", help=why, **field)
        weekly = st.checkbox("Refill every week", **kept(f"{form}weekly", False))
    only = f"{form}only_"
    # A choice that was kept must not narrow the session unseen.
    with st.expander("Only some of the traces", st.session_state.setdefault(only, has_changes(only))):
        st.caption("Leave these blank for a fair sample, which alone can estimate the app’s pass rate.")
        first, last, recent = st.columns(3)
        since = first.date_input("Since", None, **kept(f"{only}since", None))
        until = last.date_input("Until", None, **kept(f"{only}until", None))
        last_days = recent.number_input("Of the last … days", 1, value=None, **kept(f"{only}days", None))
        left, right = st.columns(2)
        text = left.text_input("That mention", **kept(f"{only}text"))
        tags = right.text_input("Tagged", placeholder="region=eu, plan=free", **kept(f"{only}tags"))
        run_id = left.text_input("Of this run id", **kept(f"{only}run"))
        field = kept(f"{only}filter")
        narrow = right.text_input("That match an MLflow filter", placeholder="trace.status = 'OK'", **field)
    if not st.button("Start the session", type="primary"):
        return
    with showing_failure():
        period, tagged = sessions.days_in_ms(since, until), sessions.read_tags(tags.split(","))
        traces = TraceChoice(*period, last_days, tagged, text, run_id, narrow)
        people = tuple(raters.splitlines())
        plan = SessionPlan(name, tuple(judges), people, target, overlap / 100, weekly, traces)
        plan = sessions.start_session(store, plan).plan
        if current_access().sign_in is SignIn.INVITE:
            _new_links().update(invites.invite_newcomers(team_store(), plan.raters, app_address()))
        forget(form)
        st.session_state[_STARTED] = st.session_state.get(_STARTED, 0) + 1
        st.rerun()
