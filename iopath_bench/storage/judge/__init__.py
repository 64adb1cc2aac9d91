"""Judges fio's results, and says what they mean for training."""
