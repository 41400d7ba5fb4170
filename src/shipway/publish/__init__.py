"""Preflight, upload and verify a built release."""
