"""Moved to `optimizers.score_cuts`."""

from alignment.optimizers.score_cuts import cuts_of as cuts_of
from alignment.optimizers.score_cuts import probabilities_at as probabilities_at
