"""`use_cassette` and `simulate`: a relay on a transport, with a verdict at its end."""
