"""What a new user runs first: demo, init and doctor."""
