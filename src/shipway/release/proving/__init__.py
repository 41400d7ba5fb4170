"""The second stage: judge packages by their bytes, and by using them."""
