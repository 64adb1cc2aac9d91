"""The verdict on a user's own job."""
