"""What a batch is to do, what it has done, and which files are its own."""
