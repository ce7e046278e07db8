"""The rule worker, the LLM worker, their housekeeping, and the embedded stack."""
