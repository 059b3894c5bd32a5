"""How Python values become keys, rows and blocks: type inference, layout, order and limits."""
