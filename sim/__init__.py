"""The simulated world, the SimPy engine, and the protocols that serving components implement.

`world.py` defines the `World` interface. `generated/` and `fitted/` hold the parts of its two
implementations.
"""
