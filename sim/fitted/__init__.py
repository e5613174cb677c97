"""The parts of a fitted world, whose items, scenes and users are estimated from a log."""
