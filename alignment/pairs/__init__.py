"""Asking experts which of two replies is better."""
