"""Files that go into the sandbox of a job whose skills have Python dependencies."""
