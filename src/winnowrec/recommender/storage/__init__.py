"""The model file, and the export for vector databases."""
