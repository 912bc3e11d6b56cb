"""One class for each kind of JSON value, which builds the values of that kind that a set of subschemas allows."""
