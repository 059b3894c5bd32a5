"""Tests of the project as a whole: its manual, wheel, benchmarks and layout."""
