"""Times Ferrule beside other runtimes. Run `python -m benchmarks --help`."""
