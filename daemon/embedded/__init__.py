"""The host that needs nothing installed, and its data folder."""
