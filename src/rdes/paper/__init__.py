"""The paper's own material: its baselines, strategies, table of methods and benchmarks."""
