"""What every benchmark uses: inputs, timing, checks of answers, and result tables."""
