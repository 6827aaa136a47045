"""Sequential mesh algorithms that repair needs. They run on the host, over NumPy arrays.

Side `3 * face + i` of a triangle runs from its corner i to the next.
"""
