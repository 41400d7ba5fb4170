"""Edits to built binaries, for any processor and with no outside tool."""
