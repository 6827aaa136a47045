"""Kernels of the steps that give a solid a new form: sweeps, cuts with keys, noise, and thicker walls."""
