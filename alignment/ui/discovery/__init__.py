"""The Failure modes screen: its charts, its lists of notes, and the form that makes a judge."""
