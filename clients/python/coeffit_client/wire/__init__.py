"""Conversion between the package's types and the messages of proto/coeffit/v1."""
