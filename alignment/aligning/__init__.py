"""From ready labels to an adopted judge."""
