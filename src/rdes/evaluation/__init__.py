"""Run methods on labelled texts, score them, and report what they show."""
