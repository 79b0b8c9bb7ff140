"""What Shiftwork asks of GitHub."""
