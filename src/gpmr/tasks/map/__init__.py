"""The map phase: reading splits, mapping them, and folding pairs into hash tables."""
