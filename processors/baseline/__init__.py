"""What should this work have cost, and how much more did it?"""
