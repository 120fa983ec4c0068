"""The gRPC server. Its own process never imports torch, and never parses a model or a table: workers do both."""
