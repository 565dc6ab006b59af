"""RDES inside other tools. Each module imports its own optional dependency."""
