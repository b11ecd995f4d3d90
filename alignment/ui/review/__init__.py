"""A review on the Agreement and Meeting screens and in the report. All three draw the same sections."""

from importlib.resources import files

REVIEW_CSS = files(__name__).joinpath("review.css").read_text(encoding="utf-8")
READER_JS = files(__name__).joinpath("reader.js").read_text(encoding="utf-8")
MEETING_KEYS_JS = files(__name__).joinpath("meeting_keys.js").read_text(encoding="utf-8")
