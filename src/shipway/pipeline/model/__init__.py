"""The settings of a pipeline file, by section. The JSON Schema for editors is generated from these classes."""
