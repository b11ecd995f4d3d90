"""Moved to `aligning.tolerances`."""

from alignment.aligning.tolerances import set_tolerable_rate as set_tolerable_rate
from alignment.aligning.tolerances import tolerable_rate as tolerable_rate
