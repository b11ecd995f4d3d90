"""Names that have moved."""

from alignment.labeling.case_cache import recent_cases as recent_cases
