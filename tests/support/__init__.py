"""Stand-ins for the services that tests cannot reach, and a way to drive the real command."""
