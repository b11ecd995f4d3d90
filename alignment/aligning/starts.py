"""Moved to `aligning.editable_prompts`."""

from alignment.aligning.editable_prompts import LIVE as LIVE
from alignment.aligning.editable_prompts import Start as Start
from alignment.aligning.editable_prompts import find_start as find_start
from alignment.aligning.editable_prompts import rejected_for as rejected_for
from alignment.aligning.editable_prompts import start_titles as start_titles
