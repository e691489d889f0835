"""The ways in: the HTTP API, the dashboard, the platform adapters and the command line."""
