"""Nonlinear mixed effects: parameters that vary between experiments."""
