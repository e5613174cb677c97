"""The training loop that the cloud, device and controller models share."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

import torch
from torch import Tensor, nn

from cloud.optimizer import MuonWithAdamW

LossFunction = Callable[[Tensor], Tensor]
"""A function that maps the row indices of a batch to its scalar loss."""

_WARMUP_FRACTION = 0.05
_MIN_STEPS_PER_EPOCH = 50
_STEPS_BEFORE_CAPTURE = 3


@contextmanager
def limit_to_one_thread() -> Iterator[None]:
    """Run torch on one thread, because the order of summation depends on the thread count."""
    thread_count = torch.get_num_threads()
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)  # Gates near zero produce denormals, which are very slow.
    try:
        yield
    finally:
        torch.set_num_threads(thread_count)
        torch.set_flush_denormal(False)


@contextmanager
def make_deterministic(seed: int, accelerator: str = "cpu") -> Iterator[None]:
    """Seed torch, enable gradients and use one thread, and restore torch's global state on exit.

    Training in this context gives the same weights regardless of what else the process runs.
    """
    gpu_indices = [torch.cuda.current_device()] if accelerator == "cuda" else []
    with limit_to_one_thread(), torch.enable_grad(), torch.random.fork_rng(devices=gpu_indices):
        torch.default_generator.manual_seed(seed)
        if gpu_indices:
            torch.cuda.manual_seed(seed)
        yield


def fit_model(
    model: nn.Module,
    loss_function: LossFunction,
    row_count: int,
    epoch_count: int,
    batch_size: int,
    learning_rate: float,
    weight_decay: float = 0.2,
    on_progress: Callable[[float], None] = lambda progress: None,
) -> None:
    """Train `model` on shuffled batches, and leave it in evaluation mode.

    The learning rate has a short warm-up and then decays linearly. On a small dataset,
    `batch_size` is reduced so that an epoch has at least `_MIN_STEPS_PER_EPOCH` steps.
    `on_progress` receives the completed fraction of training before each step, and 1 at the end.
    """
    batch_size = max(min(batch_size, row_count // _MIN_STEPS_PER_EPOCH), 1)
    step_count = epoch_count * math.ceil(row_count / batch_size)
    device = next(model.parameters()).device
    optimizer = MuonWithAdamW(model, weight_decay)
    run_step = (
        _CudaGraphStep(optimizer, loss_function)
        if device.type == "cuda"
        else partial(run_training_step, optimizer, loss_function)
    )
    model.train()
    permutations = (torch.randperm(row_count).to(device) for _ in range(epoch_count))
    batches = (batch for permutation in permutations for batch in permutation.split(batch_size))
    for step, row_indices in enumerate(batches):
        progress = (step + 0.5) / step_count
        rate_factor = min(progress / _WARMUP_FRACTION, 1 - progress)
        optimizer.learning_rate.fill_(learning_rate * rate_factor)
        on_progress(progress)
        run_step(row_indices)
    on_progress(1.0)
    model.eval()


def run_training_step(
    optimizer: MuonWithAdamW | torch.optim.Optimizer,
    loss_function: LossFunction,
    row_indices: Tensor,
) -> None:
    """Apply one optimizer update for the batch at `row_indices`."""
    optimizer.zero_grad()
    loss_function(row_indices).backward()
    optimizer.step()


class _CudaGraphStep:
    """A training step that is captured once as a CUDA graph and then replayed.

    A step launches hundreds of small kernels, so launch overhead would otherwise dominate.
    """

    def __init__(self, optimizer: MuonWithAdamW, loss_function: LossFunction) -> None:
        self._run_step = partial(run_training_step, optimizer, loss_function)
        self._step_count = 0
        self._graph = torch.cuda.CUDAGraph()
        self._stream = torch.cuda.Stream()

    def __call__(self, row_indices: Tensor) -> None:
        self._step_count += 1
        # Capture requires some warm-up steps on a side stream.
        if self._step_count <= _STEPS_BEFORE_CAPTURE:
            self._index_buffer = row_indices.clone()
            self._stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self._stream):
                self._run_step(self._index_buffer)
            torch.cuda.current_stream().wait_stream(self._stream)
            return
        if self._step_count == _STEPS_BEFORE_CAPTURE + 1:
            with torch.cuda.graph(self._graph, stream=self._stream):
                self._run_step(self._index_buffer)
        # The buffer has a fixed size, so a short last batch reuses rows of the previous batch.
        self._index_buffer[: len(row_indices)] = row_indices
        self._graph.replay()


class PageLoss(nn.Module):
    """Binary cross-entropy over pages, with a learned bias for each position.

    The bias absorbs the effect of position, so that the model's scores do not include it.
    """

    def __init__(self, page_size: int) -> None:
        super().__init__()
        self.position_bias = nn.Parameter(torch.zeros(page_size))

    def forward(self, logits: Tensor, labels: Tensor, impression_mask: Tensor) -> Tensor:
        """Return the loss per impression. `impression_mask` is 1 for impressions, 0 for padding."""
        logits = logits + self.position_bias - self.position_bias.mean()
        total_loss = nn.functional.binary_cross_entropy_with_logits(
            logits, labels, weight=impression_mask, reduction="sum"
        )
        return total_loss / impression_mask.sum()
