"""One module for each command, and what `build` starts from."""
