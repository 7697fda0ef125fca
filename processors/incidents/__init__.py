"""Opens, revises and closes incidents, and puts them into words."""
