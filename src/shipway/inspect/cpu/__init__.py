"""What a binary asks of the processor, and what its start-up code does to it."""
