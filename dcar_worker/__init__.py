"""The workers and the `dcar` command. Nothing in this package is a public Python API."""
