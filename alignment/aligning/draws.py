"""Moved to `aligning.retired_labels`."""

from alignment.aligning.retired_labels import groups_at_stake as groups_at_stake
from alignment.aligning.retired_labels import off_limits as off_limits
from alignment.aligning.retired_labels import opened_draws as opened_draws
from alignment.aligning.retired_labels import retire_draw as retire_draw
from alignment.aligning.retired_labels import seen_trace_ids as seen_trace_ids
