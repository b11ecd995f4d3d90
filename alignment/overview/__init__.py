"""Where each judge stands, what is new, and the weekly note."""
