"""An expert's chat with the app. Each turn is a trace, and each rating of a reply is a label."""

import inspect
import uuid
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from alignment.domain.case import Part, step_part
from alignment.domain.flags import assessments_by
from alignment.domain.label import current_labels, rater_key
from alignment.domain.provenance import CHAT_TAG, ORIGIN, Origin
from alignment.domain.question import Question
from alignment.domain.reader import reply_text
from alignment.domain.scale import Scale, Value
from alignment.domain.sides import Side, conversation_group, side_of_group
from alignment.errors import SamepageError
from alignment.judge_management.archive import active_names
from alignment.judging.judges import FreeText, JudgeState, find_judge
from alignment.labeling.saving import checked_rater, save_expectation, save_label
from alignment.store.connection import Store
from alignment.store.traces import load_trace_info
from alignment.user_app.apps import App, FunctionApp, call_app, flush_traces
from alignment.user_app.remote import OnText, RemoteApp

MAX_MESSAGE_CHARS = 20_000
_BETTER = "expected_response"

# An expectation belongs to no judge, and an experiment may have none yet.
_NO_JUDGE = JudgeState(Question("chat", "", Scale.pass_fail()), None)


@dataclass(frozen=True)
class ChatTurn:
    trace_id: str
    asked: str
    reply: str


@dataclass(frozen=True)
class Rating:
    """A rater's `answers` and `reasons` on one reply, by judge, and the `better` reply that they wrote."""

    answers: Mapping[str, Value] = field(default_factory=dict)
    reasons: Mapping[str, str] = field(default_factory=dict)
    better: str = ""


def _teach_side_id() -> str:
    """Return a conversation id on the teach side. Experts choose what to ask, so a chat is no fair sample.

    A side follows from the conversation's id, so we draw ids until one is on the teach side.
    """
    while side_of_group(conversation_group(drawn := f"chat-{uuid.uuid4().hex}")) is not Side.TEACH:
        pass
    return drawn


@dataclass
class Chat:
    store: Store
    app: App
    rater: str
    conversation: str = field(default_factory=_teach_side_id)
    turns: list[ChatTurn] = field(default_factory=list)

    def say(self, text: str, on_text: OnText | None = None) -> ChatTurn:
        """Send a message, and add the turn.

        A call that fails raises; its trace keeps the request and error.
        """
        if not text.strip() or len(text) > MAX_MESSAGE_CHARS:
            raise SamepageError(f"Write a message of up to {MAX_MESSAGE_CHARS:,} characters.")
        inputs, tags = self._inputs(text), {CHAT_TAG: checked_rater(self.rater)}
        self.app.check(inputs)
        reply = call_app(
            self.store, self.app, inputs, tags=tags, conversation=self.conversation, on_text=on_text
        )
        flush_traces()
        if reply.error:
            raise SamepageError(f"The app did not answer. {reply.error}")
        self.turns.append(turn := ChatTurn(reply.trace_id, text, reply_text(reply.outputs)))
        return turn

    def rating(self, turn: ChatTurn, judges: Sequence[JudgeState]) -> Rating:
        """Return what this rater has said of the turn so far, here or on another screen."""
        first, trace = (load_trace_info(self.store, each.trace_id) for each in (self.turns[0], turn))
        expected = [each for each in assessments_by(trace, self.rater) if each.valid and each.is_expectation]
        better = {each.name: each.value for each in expected}.get(_BETTER, "")
        own = {
            judge.name: label
            for judge in judges
            for label in current_labels(
                first if Part.CONVERSATION in judge.reads else trace, judge.name, judge.scale
            )
            if rater_key(label.rater) == rater_key(self.rater) and not label.is_adjudication
        }
        return Rating(
            {name: label.value for name, label in own.items()},
            {name: label.rationale for name, label in own.items()},
            str(better),
        )

    def rate(self, turn: ChatTurn, given: Rating, shown: Rating | None = None) -> None:
        """Save what differs from the rating that was `shown`, so that nothing is withdrawn unseen."""
        shown = shown or Rating()
        if not (given.answers or given.better.strip() or shown.better):
            raise SamepageError("Answer a question, or write a better reply.")
        if any(reason.strip() and name not in given.answers for name, reason in given.reasons.items()):
            raise SamepageError("Answer the question that you gave a reason for.")
        for name, answer in given.answers.items():
            why = given.reasons.get(name, "").strip()
            if (answer, why) != (shown.answers.get(name), shown.reasons.get(name, "")):
                judge, marks = find_judge(self.store, name), {ORIGIN: Origin.CHAT.value}
                rated = self.turns[0] if Part.CONVERSATION in judge.reads else turn
                save_label(self.store, judge, rated.trace_id, self.rater, answer, why, metadata=marks)
        if given.better.strip() != shown.better:
            save_expectation(self.store, _NO_JUDGE, turn.trace_id, self.rater, _BETTER, given.better)

    def _inputs(self, text: str) -> dict[str, Any]:
        """Return the whole chat as `messages` or, if the function takes none, the text and its `history`."""
        history = [
            {"role": role, "content": content}
            for turn in self.turns
            for role, content in (("user", turn.asked), ("assistant", turn.reply))
        ]
        messages = [*history, {"role": "user", "content": text}]
        if not isinstance(self.app, FunctionApp):
            return {(isinstance(self.app, RemoteApp) and self.app.chat_field) or "input": messages}
        takes = inspect.signature(self.app.function).parameters
        if "messages" in takes:
            return {"messages": messages}
        first = next((name for name in takes if name != "history"), "request")
        return {first: text} | ({"history": history} if "history" in takes else {})


def chat_judges(store: Store) -> list[JudgeState]:
    """Return the judges whose question has answers to choose from, and is not asked of single steps."""
    found = []
    for name in active_names(store):
        with suppress(FreeText):
            found.append(find_judge(store, name))
    return [judge for judge in found if not step_part(judge.reads)]
