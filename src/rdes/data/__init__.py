"""Users' tables, the benchmarks, near-duplicates and splits."""
