"""Loading the compiled library, and advice for when that fails."""
