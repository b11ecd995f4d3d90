"""Reviewing a judge: its figures, the meeting that reads them, and what the room decides."""
