"""One module for each command. Each validates its arguments and calls the library."""
