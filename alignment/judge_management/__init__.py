"""Changing, exporting, importing and archiving judges, with the monitors that follow them."""
