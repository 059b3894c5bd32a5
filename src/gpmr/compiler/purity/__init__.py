"""Whether a function changes what lies outside it, and what is done if so."""
