"""Install each package into a clean place, and run the pipeline's smoke tests on it."""
