"""Moved to `aligning.editing`."""

from alignment.aligning.editing import AgainstParent as AgainstParent
from alignment.aligning.editing import against_parent as against_parent
