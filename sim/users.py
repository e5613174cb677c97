"""Generate users. Each depends only on the seed and the user's id, not on the other users."""

from dataclasses import dataclass

import numpy as np

from scenarios.schema import Scenario
from scenarios.world import UserSettings
from sim.arrays import Floats, Ints, RowBatch
from sim.items import LATENT_DIMENSION
from sim.randomness import KeyedRng

PROFILE_SIZE = LATENT_DIMENSION + 2
_MAX_ACTIVITY_Z_SCORE = 3.5


@dataclass(frozen=True)
class Population(RowBatch):
    """Simulated users, one per row, including their hidden parameters."""

    id: Ints  # [users]
    profile: Floats  # [users, PROFILE_SIZE], a noisy observation of the next three fields
    embedding: Floats  # [users, LATENT_DIMENSION]
    price_threshold: Floats  # [users], on the scale of an item's price attribute
    click_propensity: Floats  # [users], standard normal
    sessions_per_day: Floats  # [users]
    network_class: Ints  # [users], an index into `network.classes`
    device_class: Ints  # [users], an index into `phones.classes`


def generate_users(scenario: Scenario, ids: Ints) -> Population:
    """Return the users with these `ids`."""
    settings = scenario.users
    rng = KeyedRng.from_seed(scenario.seed, "user", ids)
    latent = rng.derive("hidden").split(PROFILE_SIZE).sample_normal()
    noise = rng.derive("profile").split(PROFILE_SIZE).sample_normal()
    profile = np.sqrt(1 - settings.profile_noise) * latent + np.sqrt(settings.profile_noise) * noise
    network_shares = [network_class.share for network_class in scenario.network.classes.values()]
    device_shares = [device_class.share for device_class in scenario.phones.classes.values()]
    return Population(
        id=ids,
        profile=profile.astype(np.float32),
        embedding=latent[:, :LATENT_DIMENSION].copy(),
        price_threshold=latent[:, LATENT_DIMENSION].copy(),
        click_propensity=latent[:, LATENT_DIMENSION + 1].copy(),
        sessions_per_day=_compute_session_rate(settings, sample_activity(scenario.seed, ids)),
        network_class=rng.derive("network").sample_categorical(network_shares),
        device_class=rng.derive("phone").sample_categorical(device_shares),
    )


def sample_activity(seed: int, ids: Ints) -> Floats:
    """Return the z-score of each user's log session rate."""
    return KeyedRng.from_seed(seed, "user", ids).derive("activity").sample_normal()


def compute_sessions_per_active_day(settings: UserSettings) -> float:
    """Return the mean number of sessions in a day, among the users with at least one."""
    z_scores = np.linspace(-6, 6, 601)
    density = np.exp(-(z_scores**2) / 2)
    session_rate = _compute_session_rate(settings, z_scores)
    return float(density @ session_rate / (density @ -np.expm1(-session_rate)))


def _compute_session_rate(settings: UserSettings, z_scores: Floats) -> Floats:
    """Return log-normal sessions per day, whose mean before capping is `sessions_per_day`."""
    spread = settings.activity_spread
    capped_z_scores = np.minimum(z_scores, _MAX_ACTIVITY_Z_SCORE)
    return np.asarray(settings.sessions_per_day * np.exp(spread * capped_z_scores - spread**2 / 2))
