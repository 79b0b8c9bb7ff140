"""The loop, the prompt, the conversation and the tools."""
