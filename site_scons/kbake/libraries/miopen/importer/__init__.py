"""Reads MIOpen's perf DBs, find DBs and keys, for `kbake import`."""
