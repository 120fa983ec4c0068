"""Answers that take several fits."""
