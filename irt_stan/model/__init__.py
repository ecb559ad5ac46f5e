"""What is fitted (Problem), what comes of it (Fit), and persons given the items (condition)."""
