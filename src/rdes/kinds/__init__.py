"""Kinds of task. Each renders, parses and scores its own outputs."""
