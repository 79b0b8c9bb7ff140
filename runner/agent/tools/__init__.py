"""What the model can do. Every tool acts through the sandbox."""
