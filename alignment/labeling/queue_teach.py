"""Names that have moved."""

from alignment.labeling.teach_candidates import teach_order as teach_order
from alignment.labeling.teach_order import text_of as text_of
