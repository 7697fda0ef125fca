"""The HTTP server: its connections, the API and the live page."""
