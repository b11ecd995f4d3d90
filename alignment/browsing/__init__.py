"""The table of traces: finding rows, and acting on those that are selected."""
