"""Keyed random streams for policy decisions."""

from sim.observations import Phone
from sim.randomness import KeyedRng


def derive_decision_rng(rng: KeyedRng, phone: Phone) -> KeyedRng:
    """Return a stream for each session's current decision, keyed by user, session and depth."""
    return rng.derive(phone.user, phone.session, phone.depth)
