"""Names that have moved."""

from alignment.labeling.assignment import Assignment as Assignment
from alignment.labeling.selection import select_traces as select_traces
