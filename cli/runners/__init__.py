"""Do a batch's tasks: in this process, in helper processes or on a cluster."""
