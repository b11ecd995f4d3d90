"""What a column can be, and the names that leave no doubt about it."""

import re
import unicodedata
from dataclasses import dataclass
from enum import StrEnum
from functools import lru_cache


class Role(StrEnum):
    INPUT = "input"
    OUTPUT = "output"
    CONTEXT = "context"
    EXPECTATION = "expectation"
    LABEL = "label"
    FINAL = "final"
    VERDICT = "verdict"
    RATIONALE = "rationale"
    RATER = "rater"
    GROUP = "group"
    CONVERSATION = "conversation"
    TAG = "tag"
    ID = "id"
    TRACE_ID = "trace_id"


ANSWER_ROLES = (Role.LABEL, Role.FINAL, Role.VERDICT)
SINGLE_ROLES = (Role.OUTPUT, Role.RATER, Role.GROUP, Role.CONVERSATION, Role.ID, Role.TRACE_ID)


@dataclass(frozen=True)
class Use:
    """A column's role. `of` is the judge for an answer, and for a rationale the column that it explains."""

    column: str
    role: Role
    of: str = ""


def word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())


_NAMES = {
    Role.INPUT: "input inputs question prompt query request message messages instruction user_input "
    "user_message user_query user_question user_prompt system_prompt input_text",
    Role.OUTPUT: "output outputs response answer completion reply model_answer model_output model_response "
    "assistant_response assistant_reply bot_response ai_response llm_response llm_output actual_output "
    "generated_answer generation output_text",
    Role.CONTEXT: "context contexts knowledge passages documents retrieved_context retrieved_contexts "
    "retrieval_context retrieved_documents retrieved_passages",
    Role.EXPECTATION: "expectations expectation expected expected_response expected_output expected_answer "
    "expected_facts reference references reference_answer reference_answers gold_answer ideal_answer",
    Role.RATER: "rater rater_id rater_name annotator annotator_id annotator_name reviewer reviewer_id "
    "reviewer_name labeler labeller labeled_by labelled_by completed_by worker_id raters annotators",
    Role.GROUP: "group group_id",
    Role.CONVERSATION: "conversation_id session_id session thread_id chat_id conversation",
    Role.ID: "id item_id example_id record_id sample_id task_id",
    Role.TRACE_ID: "trace_id",
    # Judges that read a whole trace can see its tags, so only names that cannot hold the answer are here.
    Role.TAG: "tags model model_name system type prompt_type topic domain field language locale split source "
    "data_source dataset channel product environment release version app_version",
}
# A record of verdicts by the judges that gave them.
RECORDED = ("recordedjudges", "verdicts")

# Words that say what a column holds, wherever they stand in its name.
RATIONALE_WORDS = word_set(
    "rationale reason reasoning comment note explanation feedback critique why justification remark "
    "rationales reasons comments notes explanations"
)
FINAL_WORDS = word_set("final adjudicated adjudication consensus")
MODEL_WORDS = word_set(
    "judge judges verdict verdicts llm gpt claude gemini predicted prediction auto ai bot grader evaluator "
    "sonnet opus haiku llama mistral mixtral qwen deepseek grok gemma openai anthropic chatgpt"
)
PERSON_WORDS = word_set("rater annotator annotation reviewer expert human labeler labeller sme")
ANSWER_WORDS = word_set("label labels rating ratings grade score judgment judgement")


def words_of(name: str) -> list[str]:
    return re.findall(r"[^\W\d_]+|\d+", unicodedata.normalize("NFKC", name).casefold())


@lru_cache(maxsize=4096)
def name_key(name: str) -> str:
    """Return a key that is the same for names that differ only by case, spaces or punctuation."""
    return "".join(words_of(name)) or name.strip()


@lru_cache(maxsize=4096)
def tidy_name(name: str) -> str:
    """Return a column's name as the name of a field, rater or tag: `Model Answer` gives `model_answer`."""
    text = unicodedata.normalize("NFKC", name).lower()
    # `\w` misses the vowel signs of Hindi and Thai.
    letter = rf"[\w{''.join({sign for sign in text if unicodedata.category(sign).startswith('M')})}]"
    return "_".join(re.findall(rf"{letter}+(?:[.-]{letter}+)*", text)) or "column"


ROLE_BY_NAME = {name_key(name): role for role, names in _NAMES.items() for name in names.split()}
