"""Every finding and run, kept outside the core. docs/history.md describes it."""
