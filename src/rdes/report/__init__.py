"""Pages, tables and charts of an evaluation."""
