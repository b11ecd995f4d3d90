"""Keeping a judge honest after release: scoring live traffic, and saying what changed."""
