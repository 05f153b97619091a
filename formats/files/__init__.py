"""Step one of reading: each format becomes labelled arrays, through its own library."""
