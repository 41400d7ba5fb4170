"""Archives and binaries to plain facts. Nothing that is inspected is ever run or loaded."""
