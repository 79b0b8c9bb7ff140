"""The command line. It parses and prints, and imports nothing heavy until a command needs it."""
