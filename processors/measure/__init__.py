"""What did a source do in each step? This is stage 1, the only part that sees events."""
