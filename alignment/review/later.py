"""Moved to `review.scoring_new_labels`."""

from alignment.aligning.alignments import later_rows as later_rows
from alignment.review.scoring_new_labels import score_later as score_later
