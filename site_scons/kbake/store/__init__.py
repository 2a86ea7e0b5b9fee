"""Results by content, and what is still fresh."""
