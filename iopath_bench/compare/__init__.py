"""`compare` and `fleet`: saved records, side by side."""
