"""Moved to `review.version_history`."""

from alignment.review.version_history import Measured as Measured
from alignment.review.version_history import history as history
