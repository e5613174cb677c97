"""The parts of a generated world, whose items, scenes and users are sampled from its seed."""
