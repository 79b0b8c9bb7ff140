"""The model providers and their prices."""
