"""The choice among optional parameters."""
