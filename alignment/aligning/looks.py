"""Moved to `aligning.alignments`."""

from alignment.aligning.alignments import record_look as record_look
