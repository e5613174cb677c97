"""Print SARDINE's impressions per CPU-second with a random ranker.

This script runs in SARDINE's virtual environment.
"""

import time

import gymnasium
import numpy as np

STEP_COUNT = 30_000
ITEM_COUNT = 1_000
PAGE_SIZE = 10

# The wrappers are removed and the pages are sampled in advance, so only the simulator is timed.
simulator = gymnasium.make("sardine:sardine/SlateTopK-Bored-v0").unwrapped
rng = np.random.default_rng(0)
pages = [rng.choice(ITEM_COUNT, PAGE_SIZE, replace=False) for _ in range(STEP_COUNT)]
simulator.reset(seed=0)
start_time = time.process_time()
for page in pages:
    _, _, is_terminated, _, _ = simulator.step(page)
    if is_terminated:
        simulator.reset()
print(STEP_COUNT * PAGE_SIZE / (time.process_time() - start_time))
