"""Putting judges to work before a release: datasets, runs, comparisons and the gate."""
