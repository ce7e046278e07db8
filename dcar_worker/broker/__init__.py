"""The only worker code that knows Redis and RQ."""
