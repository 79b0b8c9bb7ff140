"""Run a command where secrets are out of reach."""
