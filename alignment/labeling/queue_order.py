"""Names that have moved."""

from alignment.domain.conversation import first_turns as first_turns
from alignment.labeling.answer_status import awaits_answer as awaits_answer
