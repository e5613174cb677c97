"""Print RecSim NG's impressions per CPU-second with a random ranker.

The users, items and metrics are those of its interest evolution example, compiled as one graph.
This script runs in RecSim NG's virtual environment, under Python 3.10.
"""

import time

import numpy as np
import tensorflow as tf
from gym import spaces
from recsim_ng.applications.recsys_partially_observable_rl import corpus, metrics, user
from recsim_ng.core import network, value
from recsim_ng.entities.recommendation import recommender
from recsim_ng.lib.tensorflow import field_spec, runtime
from recsim_ng.stories import recommendation_simulation

STEP_COUNT = 1_000
USER_COUNT = 1_000
ITEM_COUNT = 1_000
PAGE_SIZE = 10
TOPIC_COUNT = 2
CONFIG = {
    "num_users": USER_COUNT,
    "num_docs": ITEM_COUNT,
    "slate_size": PAGE_SIZE,
    "num_topics": TOPIC_COUNT,
}


def make_unbounded_space(*shape: int) -> field_spec.Space:
    return field_spec.Space(spaces.Box(-np.inf, np.inf, shape))


class RandomRanker(recommender.BaseRecommender):
    """A stateless recommender that samples each page uniformly. RecSim NG names its methods."""

    def initial_state(self) -> value.Value:
        return value.Value(unused=tf.zeros(1))

    def next_state(self, state: value.Value, *_: value.Value) -> value.Value:
        return state

    def slate_docs(self, _: value.Value, __: value.Value, items: value.Value) -> value.Value:
        item_indices = tf.random.uniform((USER_COUNT, PAGE_SIZE), maxval=ITEM_COUNT, dtype=tf.int32)
        return items.map(lambda field: tf.gather(field, item_indices))

    def specs(self) -> value.ValueSpec:
        scalar_fields = {
            name: make_unbounded_space(USER_COUNT, PAGE_SIZE)
            for name in ("doc_id", "doc_topic", "doc_quality", "doc_length")
        }
        slate_spec = value.ValueSpec(
            **scalar_fields, doc_features=make_unbounded_space(USER_COUNT, PAGE_SIZE, TOPIC_COUNT)
        )
        state_spec = value.ValueSpec(unused=make_unbounded_space(1))
        return state_spec.prefixed_with("state").union(slate_spec.prefixed_with("slate"))


tf.config.threading.set_inter_op_parallelism_threads(1)
tf.config.threading.set_intra_op_parallelism_threads(1)
items = corpus.CorpusWithTopicAndQuality(CONFIG).initial_state()
variables = recommendation_simulation.recs_story(
    CONFIG,
    user.InterestEvolutionUser,
    lambda config: corpus.StaticCorpus(config, items),
    RandomRanker,
    metrics.ConsumedTimeAsRewardMetrics,
)
simulator = runtime.TFRuntime(network=network.Network(variables))


@tf.function(jit_compile=True)  # XLA is faster than the uncompiled graph.
def simulate_steps() -> tf.Tensor:
    return simulator.execute(STEP_COUNT - 1)["metrics state"].get("cumulative_reward")


simulate_steps()  # The first call compiles the graph.
start_time = time.process_time()
simulate_steps()
print(STEP_COUNT * USER_COUNT * PAGE_SIZE / (time.process_time() - start_time))
