"""Where an expert talks to the app, and says what they think of its replies."""

from dataclasses import dataclass, field

import streamlit as st

from alignment.domain.case import Case, Part
from alignment.domain.scale import Value
from alignment.jobs import Job, start_job
from alignment.judging.judges import JudgeState
from alignment.labeling.saving import MAX_TEXT_CHARS
from alignment.store.index import content_of
from alignment.store.traces import load_cases
from alignment.ui.evaluation.add_to_dataset import add_button
from alignment.ui.rater import require_rater
from alignment.ui.session import current_store
from alignment.ui.sign_in import require_person
from alignment.ui.text import plain
from alignment.ui.trace_view import TRACE_CSS
from alignment.ui.trace_view.layout import evidence_html
from alignment.ui.trace_view.text import text_html
from alignment.ui.unsaved import forget, has_changes, kept
from alignment.ui.url_widgets import url_select
from alignment.ui.widgets import show_failure, showing_failure
from alignment.user_app.apps import launch_apps, open_app, short_name
from alignment.user_app.chat import MAX_MESSAGE_CHARS, Chat, ChatTurn, Rating, chat_judges

_REDRAW_SECONDS = 0.1
_LINES_UNFOLDED = 10_000
_PERSON, _APP = ":material/person:", ":material/smart_toy:"  # Streamlit's own are red, like an error.


@dataclass
class Call:
    """A call to the app. It runs outside the script, which any click would interrupt."""

    text: str
    job: Job = field(init=False)
    pieces: list[str] = field(default_factory=list)


@dataclass
class ChatSession:
    """A rater's conversation with one app, and the call that it waits for."""

    chat: Chat | None = None
    call: Call | None = None


@st.cache_resource(max_entries=500, show_spinner=False)
def chat_session(uri: str, experiment_id: str, rater: str, app: str) -> ChatSession:
    """Return the conversation, which outlasts a reload and a visit to another screen."""
    return ChatSession()


def html(text: str, *, markdown: bool = False) -> str:
    return f'<div class="trace">{text_html(text, markdown=markdown, lines=_LINES_UNFOLDED)}</div>'


def send() -> None:
    if session.call is None:
        call = session.call = Call(state["chat_text"])
        call.job = start_job(
            ("chat", store, chat.conversation), lambda _: chat.say(call.text, call.pieces.append)
        )
    else:
        state["chat_unsent"] = state["chat_text"]


def ask(judge: JudgeState, key: str, given: Value | None) -> Value | None:
    scale, whole = judge.scale, " (the whole conversation)" * (Part.CONVERSATION in judge.reads)
    question, guidance = plain(judge.question.text + whole), plain(judge.question.guidance) or None
    if not scale.values:
        low, high, number = (None if each is None else float(each) for each in (scale.low, scale.high, given))
        return st.number_input(question, low, high, None, help=guidance, **kept(key, number))
    field = kept(key, given if given in scale.values else None)
    return st.radio(
        question,
        scale.values,
        None,
        lambda v: plain(scale.caption(v)),
        help=guidance,
        horizontal=True,
        **field,
    )


def recorded(turn: ChatTurn) -> Case | None:
    cases: dict[str, Case] = state.setdefault("chat_cases", {})
    if turn.trace_id not in cases:
        cases |= load_cases(store, [turn.trace_id])
    return cases.get(turn.trace_id)


def show_evidence(turn: ChatTurn, judges: list[JudgeState]) -> list[JudgeState]:
    """Show the passages and tool calls that the questions are about, and return the judges that apply."""
    wanted = {part for judge in judges for part in judge.reads} & {Part.PASSAGES, Part.TOOLS, Part.TRACE}
    if not (wanted and (case := recorded(turn))):
        return judges
    content = content_of(case)
    present = {Part.PASSAGES: content.passages, Part.TOOLS: content.has_tools}
    absent = {part for part, found in present.items() if not found}
    if evidence := wanted - absent and evidence_html(case, wanted - absent):
        st.html(evidence)
    return [judge for judge in judges if Part.CONVERSATION in judge.reads or absent.isdisjoint(judge.reads)]


def ask_rating(turn: ChatTurn, judges: list[JudgeState], shown: Rating, form: str) -> Rating:
    answers, reasons = {}, {}
    for judge in show_evidence(turn, judges):
        name, (question, why) = judge.name, st.columns([3, 2], vertical_alignment="bottom")
        with question:
            if (answer := ask(judge, f"{form}answer_{name}", shown.answers.get(name))) is not None:
                answers[name] = answer
        field = kept(f"{form}why_{name}", shown.reasons.get(name, ""))
        reasons[name] = why.text_input("Why?", max_chars=MAX_TEXT_CHARS, **field)
    field = kept(f"{form}better", shown.better)
    better = st.text_area("What should it have said?", height=68, max_chars=MAX_TEXT_CHARS, **field)
    return Rating(answers, reasons, better)


def show_rating(turn: ChatTurn, judges: list[JudgeState]) -> None:
    """Offer to rate a reply. Saving folds the form away, so that the news shows above the message box."""
    ratings: dict[str, Rating] = state.setdefault("chat_ratings", {})
    key = f"rating_{turn.trace_id}"
    if state.pop(f"fold_{key}", False):
        state[key] = False
    state.setdefault(key, has_changes(key))
    if turn.trace_id not in ratings:
        ratings[turn.trace_id] = chat.rating(turn, judges)
    shown = ratings[turn.trace_id]

    def read_again() -> None:
        ratings.pop(turn.trace_id, None)

    with st.expander("Rate this reply", key=key, on_change=read_again):
        given = ask_rating(turn, judges, shown, f"{key}/")
        if st.button("Save", f"save_{key}", type="primary"):
            with showing_failure():
                chat.rate(turn, given, shown)
                forget(key)
                del ratings[turn.trace_id]
                state[f"fold_{key}"] = True
                st.rerun()
    if shown != Rating() and not has_changes(key):
        with st.container(horizontal=True, vertical_alignment="center"):
            st.markdown(":green[:material/check:] Your rating is saved.")
            if require_person().is_owner:
                add_button(store, turn.trace_id, key="chat")


state, store, rater = st.session_state, current_store(), require_rater("Chat", "chatting")
# Looked up by title: Streamlit hands back any text that `format_func` turns into an option's title.
apps = {f"{place}. {short_name(app)}": app for place, app in enumerate(launch_apps(), 1)}
with st.container(horizontal=True, vertical_alignment="bottom"):
    st.title("Chat", anchor=False)
    title = next(iter(apps))
    if len(apps) > 1:
        title = url_select("App", "app", {each: each for each in apps}, width=300)
    is_new = st.button("New conversation", icon=":material/add:")
session = chat_session(store.uri, store.experiment_id, rater, apps[title])
if is_new or session.chat is None:
    session.chat, session.call = Chat(store, open_app(apps[title]), rater), None
chat = state["chat"] = session.chat
st.markdown("Ask what your users would ask, then rate the reply. Your rating counts as a label.")
st.html(f"<style>{TRACE_CSS} .trace {{ --t-ink: currentColor; font-family: inherit; }}</style>")

call, failure = session.call, None
if call and not call.job.is_running:
    if failure := call.job.error:
        state["chat_unsent"] = call.text
    call = session.call = None
judges = chat_judges(store)
for turn in list(chat.turns):
    st.chat_message("user", avatar=_PERSON).html(html(turn.asked))
    with st.chat_message("assistant", avatar=_APP):
        st.html(html(turn.reply, markdown=True))
        show_rating(turn, judges)
if failure:
    show_failure(f"{failure} Your message is back in the box below.")
if "chat_unsent" in state:
    state["chat_text"] = state.pop("chat_unsent")
# It is never disabled, which would take the focus away. A message that is sent too soon comes back.
st.chat_input("Your message", key="chat_text", max_chars=MAX_MESSAGE_CHARS, on_submit=send)

if call:
    st.chat_message("user", avatar=_PERSON).html(html(call.text))
    reply = st.chat_message("assistant", avatar=_APP).empty()
    while not call.job.wait(_REDRAW_SECONDS):
        reply.html(html("".join(call.pieces) or "…"))
    st.rerun()
