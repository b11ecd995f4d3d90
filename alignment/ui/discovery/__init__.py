"""The Failure modes screen: its lists of notes, and the form that makes a judge."""
