"""What every topic shares: the record's envelope, findings, profiles, errors and units."""
