"""One module for each check of an audit, each with `judge(record, settings, found)`."""
