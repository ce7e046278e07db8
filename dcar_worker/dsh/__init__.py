"""Puts the plugin into a DSH profile, takes it out again, and checks it."""
