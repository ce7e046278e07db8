"""The web console: an overview, the decisions, and instruction files."""
