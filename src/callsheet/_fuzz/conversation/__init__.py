"""`fuzz_conversation`: the search of a loop, with several of the user's messages in each trial."""
