"""The stack that a result stores, and the properties that show it."""
