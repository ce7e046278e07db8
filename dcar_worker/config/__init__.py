"""The workers' file: shared settings, providers and fleet limits."""
