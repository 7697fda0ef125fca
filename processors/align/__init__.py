"""Which sources step together, and which of their steps are the same one?"""
