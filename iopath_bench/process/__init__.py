"""The one way to start a child, talk to it and end it."""
