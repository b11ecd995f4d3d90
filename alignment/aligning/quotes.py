"""Moved to `aligning.quoted_trace_text`."""

from alignment.aligning.quoted_trace_text import Quote as Quote
