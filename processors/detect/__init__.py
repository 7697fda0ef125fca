"""Has a subject become slower, and since when?"""
