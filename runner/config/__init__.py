"""Settings, secrets and redaction."""
