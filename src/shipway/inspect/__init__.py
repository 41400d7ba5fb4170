"""Read archives and binaries into plain facts. Nothing that is inspected is ever run or loaded."""
