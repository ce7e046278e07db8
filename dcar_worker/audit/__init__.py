"""Audit events: their format, and reading, exporting and replaying them."""
