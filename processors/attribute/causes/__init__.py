"""A file for each cause. The ledger finds them by itself."""
