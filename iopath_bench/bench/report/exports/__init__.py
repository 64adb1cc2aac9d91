"""Other tools' result files, for the scripts that already read them."""
