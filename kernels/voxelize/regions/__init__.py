"""Divide space into solid and air, given faces that do not close.

The choice is made on a coarse, dense lattice. Its samples are *nodes*, numbered with z running fastest. Each has six
*links*, `node * 6 + axis * 2` toward its upper neighbour and the next one toward its lower.
"""
