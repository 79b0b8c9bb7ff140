"""Tests that need a Docker engine on this machine, and root: `make test-container`."""
