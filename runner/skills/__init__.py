"""Find skills, read them, and install what they need."""
