"""The cibuildwheel builder: containers on Linux, and the native compilers on Windows and macOS."""
