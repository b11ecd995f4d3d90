"""Where an expert talks to the app, and says what they think of its replies."""

from dataclasses import dataclass, field

import streamlit as st

from alignment.errors import SamepageError
from alignment.labels.case import Case, Part
from alignment.labels.scale import Value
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
from alignment.workflows.desk.labeling import MAX_TEXT_CHARS
from alignment.workflows.jobs import Job, start_job
from alignment.workflows.judging.judges import JudgeState
from alignment.workflows.user_app.apps import launch_apps, open_app, short_name
from alignment.workflows.user_app.chat import MAX_MESSAGE_CHARS, Chat, Turn, chat_judges

_REDRAW_SECONDS = 0.1
_LINES_UNFOLDED = 10_000
_PERSON, _APP = ":material/person:", ":material/smart_toy:"  # Streamlit's own are red, like an error.


@dataclass
class Call:
    """It runs outside the script, which any click would interrupt."""

    text: str
    job: Job = field(init=False)
    pieces: list[str] = field(default_factory=list)


def html(text: str, *, markdown: bool = False) -> str:
    return f'<div class="trace">{text_html(text, markdown=markdown, lines=_LINES_UNFOLDED)}</div>'


def send() -> None:
    if state.get("chat_call") is None:
        call = state["chat_call"] = Call(state["chat_text"])
        call.job = start_job(("chat", chat.conversation), lambda _: chat.say(call.text, call.pieces.append))
    else:
        state["chat_kept"] = state["chat_text"]


def ask(judge: JudgeState, key: str) -> Value | None:
    scale, whole = judge.scale, " (the whole conversation)" * (Part.CONVERSATION in judge.reads)
    question, guidance = plain(judge.question.text + whole), plain(judge.question.guidance) or None
    if not scale.values:
        return st.number_input(question, scale.low, scale.high, None, key=key, help=guidance)
    return st.radio(
        question, scale.values, None, lambda v: plain(scale.caption(v)), key, guidance, horizontal=True
    )


def recorded(turn: Turn) -> Case | None:
    cases: dict[str, Case] = state.setdefault("chat_cases", {})
    if turn.trace_id not in cases:
        cases |= load_cases(store, [turn.trace_id])
    return cases.get(turn.trace_id)


def show_evidence(turn: Turn, judges: list[JudgeState]) -> list[JudgeState]:
    """The passages and tool calls that the questions are about. Gives the judges that have theirs."""
    wanted = {part for judge in judges for part in judge.reads} & {Part.PASSAGES, Part.TOOLS, Part.TRACE}
    if not (wanted and (case := recorded(turn))):
        return judges
    content = content_of(case)
    present = {Part.PASSAGES: content.passages, Part.TOOLS: content.has_tools}
    absent = {part for part, found in present.items() if not found}
    if evidence := wanted - absent and evidence_html(case, wanted - absent):
        st.html(evidence)
    return [judge for judge in judges if Part.CONVERSATION in judge.reads or absent.isdisjoint(judge.reads)]


def show_rating(turn: Turn, judges: list[JudgeState]) -> None:
    """Saving folds the form away, so that the news shows above the message box."""
    saved, key = state.setdefault("chat_saved", set()), f"rating_{turn.trace_id}"
    if state.pop(f"fold_{key}", False):
        state[key] = False
    with st.expander("Rate this reply", key=key, on_change="rerun"), st.form(f"form_{key}", border=False):
        judges = show_evidence(turn, judges)
        given = {judge.name: ask(judge, f"answer_{turn.trace_id}_{judge.name}") for judge in judges}
        why = st.text_input("Why?", max_chars=MAX_TEXT_CHARS) if judges else ""
        better = st.text_area("What should it have said?", max_chars=MAX_TEXT_CHARS)
        if st.form_submit_button("Save", type="primary"):
            try:
                chat.rate(
                    turn, {name: value for name, value in given.items() if value is not None}, why, better
                )
            except SamepageError as error:
                st.error(plain(error))
            else:
                saved.add(turn.trace_id)
                state[f"fold_{key}"] = True
                st.rerun()
    if turn.trace_id in saved:
        with st.container(horizontal=True, vertical_alignment="center"):
            st.markdown(":green[:material/check:] Your rating is saved.")
            if require_person().is_owner:
                add_button(store, turn.trace_id, key="chat")


state, store, rater = st.session_state, current_store(), require_rater("Chat", "chatting")
# Looked up by title: Streamlit hands back any text that `format_func` turns into an option's title.
apps = {f"{place}. {short_name(app)}": app for place, app in enumerate(launch_apps(), 1)}
with st.container(horizontal=True, vertical_alignment="bottom"):
    st.title("Chat", anchor=False)
    name = apps[st.selectbox("App", list(apps), width=280) if len(apps) > 1 else next(iter(apps))]
    is_new = st.button("New conversation", icon=":material/add:")
if is_new or state.get("chat_with") != (store, rater, name):
    state.update(chat=Chat(store, open_app(name), rater), chat_with=(store, rater, name), chat_call=None)
chat: Chat = state["chat"]
st.markdown("Ask what your users would ask. Then rate the reply, or write the one that it should have given.")
st.html(f"<style>{TRACE_CSS} .trace {{ --t-ink: currentColor; font-family: inherit; }}</style>")

call: Call | None = state["chat_call"]
failure = None
if call and not call.job.is_running:
    if failure := call.job.error:
        state["chat_kept"] = call.text
    call = state["chat_call"] = None
judges = chat_judges(store)
for turn in list(chat.turns):
    st.chat_message("user", avatar=_PERSON).html(html(turn.asked))
    with st.chat_message("assistant", avatar=_APP):
        st.html(html(turn.reply, markdown=True))
        show_rating(turn, judges)
if failure:
    st.error(f"{plain(failure)}  \nYour message is back in the box below.", icon=":material/error:")
if not call and "chat_kept" in state:
    state["chat_text"] = state.pop("chat_kept")
st.chat_input(
    "Your message", key="chat_text", max_chars=MAX_MESSAGE_CHARS, on_submit=send, disabled=bool(call)
)

if call:
    st.chat_message("user", avatar=_PERSON).html(html(call.text))
    reply = st.chat_message("assistant", avatar=_APP).empty()
    while not call.job.wait(_REDRAW_SECONDS):
        reply.html(html("".join(call.pieces) or "…"))
    st.rerun()
