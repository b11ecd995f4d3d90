"""Labeling: sessions, each rater's queue, saving what they say, and the team's figures."""
