"""Generated from proto/coeffit/v1 by `proto/check --write`."""
