"""Many nodes, each set against its peers."""
