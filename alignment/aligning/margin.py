"""Moved to `aligning.tolerances`."""

from alignment.aligning.tolerances import set_margin as set_margin
