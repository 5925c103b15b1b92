"""Loading the compiled library, the ways into it, and what the package needs of torch."""
