"""Tools that give a solid a new form: extrude, split, displace, and walls on one side of a sheet."""
