"""Moved to `review.current_alignment`."""

from alignment.review.current_alignment import alignments_of_live as alignments_of_live
from alignment.review.current_alignment import review_chosen as review_chosen
from alignment.review.current_alignment import waiting_candidates as waiting_candidates
