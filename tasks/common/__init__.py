"""What the stages share, so that an edit to one stage's module does not outdate the others."""
