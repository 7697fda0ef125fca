"""Why is it slower?"""
