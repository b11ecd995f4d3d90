"""Finding, making and running registered judges."""
