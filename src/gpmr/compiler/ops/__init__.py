"""Operations on compiled values: arithmetic, comparison, indexing, iteration, arrays and rows."""
