"""The Failure modes screen: its curve, its lists of notes, and the form that makes a judge."""
