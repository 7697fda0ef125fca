"""Passes the summaries of each job, run and replica through the stages, and keeps what people look at."""
