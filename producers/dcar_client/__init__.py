"""Ask a DCAR deployment whether a tool call may run."""
