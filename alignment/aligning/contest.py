"""Moved to `aligning.try_several`."""

from alignment.aligning.try_several import Contest as Contest
from alignment.aligning.try_several import ContestEntry as ContestEntry
from alignment.aligning.try_several import last_contest as last_contest
from alignment.aligning.try_several import try_several as try_several
