"""Moved to `aligning.cross_validation`."""

from alignment.aligning.cross_validation import start_version as start_version
