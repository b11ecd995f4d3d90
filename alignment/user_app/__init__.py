"""The user's own app and code, named at launch."""
