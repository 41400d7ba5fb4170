"""One reader for each format of binary."""
