"""What a fuzzer reached, and what it left out."""
