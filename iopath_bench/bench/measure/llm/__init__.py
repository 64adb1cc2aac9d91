"""Loads a server that speaks OpenAI's chat API."""
