"""The flow from a plan to a receipt, and the output folder that records it."""
