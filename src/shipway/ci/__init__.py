"""Hand a plan to a CI service: the workflow file, and the matrix that it asks for at run time."""
