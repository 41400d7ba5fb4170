"""NuGet packages: the managed wrapper, and the native libraries of each variant."""
