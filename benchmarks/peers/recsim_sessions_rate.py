"""Print RecSim NG's impressions per CPU-second on the same workload as Cygnet's.

Usage: python recsim_sessions_rate.py dot|neural

One step simulates a whole session for each user, which is faster than one step for each page. It
retrieves 60 candidates, scores and sorts them, samples clicks on pages of 10, and samples when the
user leaves. Only the pages that a user reaches count as impressions.

This script runs in RecSim NG's virtual environment, under Python 3.10.
"""

import sys
import time

import numpy as np
import tensorflow as tf
from recsim_ng.core import network, value, variable
from recsim_ng.lib.tensorflow import field_spec, runtime

ITEM_COUNT = 1_000
CATEGORY_COUNT = 24
EMBEDDING_SIZE = 8
CANDIDATE_COUNT = 60
PAGE_SIZE = 10
# Retrieval considers only each category's best items. Cygnet's retriever can consider all of them.
ITEMS_PER_CATEGORY = 10
# These three sizes are those of Cygnet's `dnn`.
REQUEST_FEATURE_COUNT = 40
CANDIDATE_FEATURE_COUNT = 30
LAYER_WIDTHS = (256, 64, 32, 1)
LEAVE_PROBABILITY_AFTER_CLICK = 0.13
LEAVE_PROBABILITY_AFTER_NO_CLICK = 0.25
RANKER_NAME = sys.argv[1]

tf.config.threading.set_inter_op_parallelism_threads(1)
tf.config.threading.set_intra_op_parallelism_threads(1)
rng = np.random.default_rng(0)


def sample_matrix(*shape: int) -> tf.Tensor:
    """Return normal values, scaled so that each row has an expected squared norm of 1."""
    return tf.constant(rng.normal(size=shape) / shape[-1] ** 0.5, tf.float32)


true_item_embeddings = sample_matrix(ITEM_COUNT, EMBEDDING_SIZE)
ranker_item_embeddings = sample_matrix(ITEM_COUNT, EMBEDDING_SIZE)
item_features = sample_matrix(ITEM_COUNT, CANDIDATE_FEATURE_COUNT)
item_bias = sample_matrix(ITEM_COUNT, 1)[:, 0] - 2
rank_penalty = 0.1 * np.arange(ITEMS_PER_CATEGORY)
retrieval_priority = sample_matrix(CATEGORY_COUNT, ITEMS_PER_CATEGORY) - rank_penalty
layer_weights = [
    sample_matrix(*shape)
    for shape in zip((CANDIDATE_FEATURE_COUNT, *LAYER_WIDTHS), LAYER_WIDTHS, strict=False)
]
category_embeddings = sample_matrix(EMBEDDING_SIZE, CATEGORY_COUNT)
request_weights = sample_matrix(REQUEST_FEATURE_COUNT, LAYER_WIDTHS[0])


def retrieve_candidates(requests: tf.Tensor, user_count: int) -> tf.Tensor:
    """Return the item indices of each request's candidates, with shape [users, candidates]."""
    noise = tf.random.uniform((user_count, CATEGORY_COUNT))
    category_affinity = requests[:, :EMBEDDING_SIZE] @ category_embeddings + noise
    scores = tf.reshape(category_affinity[:, :, None] + retrieval_priority, [user_count, -1])
    return tf.math.top_k(scores, CANDIDATE_COUNT).indices


def score_candidates(requests: tf.Tensor, candidates: tf.Tensor) -> tf.Tensor:
    """Return the ranker's scores, with the shape of `candidates`."""
    if RANKER_NAME == "dot":
        embeddings = tf.gather(ranker_item_embeddings, candidates)
        return tf.reduce_sum(embeddings * requests[:, None, :EMBEDDING_SIZE], axis=2)
    candidate_term = tf.gather(item_features, tf.reshape(candidates, [-1])) @ layer_weights[0]
    candidate_term = tf.reshape(candidate_term, [-1, CANDIDATE_COUNT, LAYER_WIDTHS[0]])
    request_term = (requests @ request_weights)[:, None]
    hidden = tf.reshape(candidate_term + request_term, [-1, LAYER_WIDTHS[0]])
    for weights in layer_weights[1:]:
        hidden = tf.nn.relu(hidden) @ weights
    return tf.reshape(hidden, [-1, CANDIDATE_COUNT])


def sample_engagement(feed: tf.Tensor, preferences: tf.Tensor, user_count: int) -> tf.Tensor:
    """Return each user's impressions and clicks on the ranked `feed`, with shape [2, users]."""
    affinity = tf.reduce_sum(tf.gather(true_item_embeddings, feed) * preferences[:, None], 2)
    log_odds = tf.gather(item_bias, feed) + affinity
    position_bias = 0.95 ** np.arange(PAGE_SIZE)
    probability = tf.reshape(tf.sigmoid(log_odds), [user_count, -1, PAGE_SIZE]) * position_bias
    is_clicked = tf.random.uniform(probability.shape) < probability
    page_clicks = tf.reduce_sum(tf.cast(is_clicked, tf.float32), 2)
    leave_probability = tf.where(
        page_clicks > 0, LEAVE_PROBABILITY_AFTER_CLICK, LEAVE_PROBABILITY_AFTER_NO_CLICK
    )
    continues = tf.cast(tf.random.uniform(page_clicks.shape) >= leave_probability, tf.float32)
    is_page_reached = tf.math.cumprod(continues, axis=1, exclusive=True)
    impressions = PAGE_SIZE * tf.reduce_sum(is_page_reached, 1)
    clicks = tf.reduce_sum(is_page_reached * page_clicks, 1)
    return tf.stack([impressions, clicks])


def measure_rate(user_count: int, step_count: int) -> float:
    """Return the impressions per CPU-second with batches of `user_count` sessions."""
    user_features = sample_matrix(user_count, REQUEST_FEATURE_COUNT)
    preferences = sample_matrix(user_count, EMBEDDING_SIZE)

    def simulate_session(previous_state: value.Value) -> value.Value:
        # Without the noise, XLA would move the scoring out of the loop.
        requests = user_features + tf.random.uniform((user_count, 1))
        candidates = retrieve_candidates(requests, user_count)
        order = tf.math.top_k(score_candidates(requests, candidates), CANDIDATE_COUNT).indices
        feed = tf.gather(candidates, order, batch_dims=1)
        engagement = sample_engagement(feed, preferences, user_count)
        return value.Value(totals=previous_state.get("totals") + engagement)

    state = variable.Variable("state", value.ValueSpec(totals=field_spec.FieldSpec()))
    state.initial_value = variable.value(lambda: value.Value(totals=tf.zeros((2, user_count))))
    state.value = variable.value(simulate_session, (state.previous,))
    simulator = runtime.TFRuntime(network=network.Network([state]))
    simulate_steps = tf.function(
        lambda: simulator.execute(step_count)["state"].get("totals"), jit_compile=True
    )
    simulate_steps()  # The first call compiles the graph.
    start_time = time.process_time()
    impression_count = float(simulate_steps().numpy()[0].sum())
    return impression_count / (time.process_time() - start_time)


session_count = 200_000 if RANKER_NAME == "dot" else 10_000
print(max(measure_rate(user_count, session_count // user_count) for user_count in (16, 128, 1_024)))
