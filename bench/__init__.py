"""Benchmarks of etlpy against its fastest peers. Start with `python -m bench --help`."""
