"""The integer reference, and the search for its precision."""
