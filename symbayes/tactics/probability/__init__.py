"""Express probabilities in terms of known ones, by planning or by enumerating a finite table."""
