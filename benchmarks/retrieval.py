"""Fit the retriever's default weights: the coefficient of each signal, relative to popularity's.

Usage: python benchmarks/retrieval.py

The weights come from a logistic regression on sessions with random candidates in a random order,
so they do not depend on any measured lift.
"""

import numpy as np
from common import print_table
from sklearn.linear_model import LogisticRegression

from cloud.heuristics import RandomRanker
from controller.policies import ConstantPolicy
from cygnet.pipeline.pretest import simulate_on_idle_fleet
from scenarios.loader import load_scenario
from sim.category_affinity import CLICK_WEIGHT_DECAY
from sim.clock import Period
from sim.items import compute_popularity
from sim.observations import Catalog, Log
from sim.protocols import Mechanism, ServingStack
from sim.retrieval import create_retriever
from sim.world import World

WEIGHT_NAMES = ("profile", "session", "diversity")
SEEDS = range(1, 6)


def compute_page_features(catalog: Catalog, log: Log, page: int) -> np.ndarray:
    """Return the features of each impression on one page, with shape [impressions, 5].

    They are popularity, the three signals of `WEIGHT_NAMES`, and the session's CTR so far. The last
    is a control variable, because a user who clicks often does so in every category.
    """
    assert catalog.audience is not None
    page_slice = log.get_page_slice(page)
    items = log.items[:, page_slice]
    history = log.get_history(page_slice.start)
    categories = catalog.category[items]
    is_same_category = categories[:, :, None] == catalog.category[history.items][:, None]
    click_counts = history.clicked.sum(axis=1, keepdims=True)
    later_click_counts = click_counts - history.clicked.cumsum(axis=1)
    click_weights = history.clicked * CLICK_WEIGHT_DECAY**later_click_counts
    features = (
        compute_popularity(catalog.attributes[items]),
        np.einsum("bca,ba->bc", catalog.audience[categories], log.profile[:, :8]),
        (is_same_category * click_weights[:, None]).sum(axis=2),
        -is_same_category.sum(axis=2),
        np.full(items.shape, click_counts / (page_slice.start + 12)),
    )
    return np.stack(features, axis=2).reshape(-1, len(features))


def fit_weights(seed: int) -> np.ndarray:
    """Return the weights of `WEIGHT_NAMES` for one replicate of `launch`."""
    world = World.build(load_scenario("launch", {"engine.window_minutes": 480}, seed))
    period = Period.create_warmup(world.scenario)
    serving_stack = ServingStack(
        create_retriever(world, "random"), RandomRanker(seed), ConstantPolicy(Mechanism.CLOUD)
    )
    log = simulate_on_idle_fleet(world, period, np.arange(period.user_count), serving_stack).log
    features = []
    labels = []
    for page in range(log.pages):
        log = log.filter_by_page_shown(page)
        features.append(compute_page_features(world.catalog, log, page))
        labels.append(log.clicked[:, log.get_page_slice(page)].ravel())
    regression = LogisticRegression().fit(np.concatenate(features), np.concatenate(labels))
    (coefficients,) = regression.coef_
    return coefficients[1:4] / coefficients[0]


def main() -> None:
    weights_by_seed = np.array([fit_weights(seed) for seed in SEEDS])
    rows = [
        (name, f"{weights.mean():.2f}", f"{weights.std():.2f}")
        for name, weights in zip(WEIGHT_NAMES, weights_by_seed.T, strict=True)
    ]
    print_table(("Weight", f"Mean of {len(SEEDS)} replicates", "Standard deviation"), rows)


if __name__ == "__main__":
    main()
