"""Takes the process's HTTP away from its clients, and gives it to the open block."""
