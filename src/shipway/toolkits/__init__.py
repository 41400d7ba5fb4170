"""What each accelerator needs of a machine: its toolkit here, in a container and in CI, and a GPU for tests."""
