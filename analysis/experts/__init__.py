"""How unevenly a mixture of experts routes its tokens, and what could reduce that."""
