"""The interfaces for your own retrievers, rankers, re-rankers and policies.

Subclass `CustomRetriever`, `CustomRanker`, `CustomReranker` or `Policy`, and refer to the class as
`plugin:NAME` in an arm. Then pass it, or an instance, in `plugins={"NAME": ...}`, or register it in
the entry point group `cygnet.plugins`. docs/extending.md has an example of each.

Each arm and each shard gets its own copy of a plug-in, so a plug-in must be picklable. A run raises
`InputError` if a plug-in cannot be found, loaded or pickled, or lacks a required method. Exceptions
from a plug-in's own methods propagate to the caller.
"""

from collections.abc import Mapping
from typing import Protocol

from sim.observations import Catalog, Log, Phone, Query, Request
from sim.protocols import Choice, Mechanism, Moment, Policy, Ranker, Reranker, Retriever

__all__ = [
    "Catalog",
    "Choice",
    "CustomRanker",
    "CustomReranker",
    "CustomRetriever",
    "Log",
    "Mechanism",
    "Moment",
    "Phone",
    "Policy",
    "Query",
    "Request",
]


class TrainablePlugin(Protocol):
    """A plug-in that can learn from the warm-up before the test starts."""

    def fit(self, catalog: Catalog, log: Log) -> None:
        """Learn from the warm-up. This is called once per replicate, and is optional.

        Each arm then gets its own copy of the plug-in, which must still be picklable.

        Args:
            catalog: A copy of the catalog. Its `pool` has only the scenes that went online before
                the test.
            log: The sessions of the warm-up.
        """
        return


class CustomRanker(Ranker, TrainablePlugin, Protocol):
    """The base class of a cloud ranker, which an arm selects with `cloud: plugin:NAME`.

    A subclass must implement `score`. `fit` and `open_scene` are optional.

    Raises:
        InputError: During a run, if `score` returns the wrong shape, NaN or infinity.
    """


class CustomReranker(Reranker, TrainablePlugin, Protocol):
    """The base class of a re-ranker on the phone, which an arm selects with `device: plugin:NAME`.

    A subclass must implement `score`. `fit` is optional.

    Raises:
        InputError: During a run, if `score` returns the wrong shape, NaN or infinity.
    """


class CustomRetriever(Retriever, TrainablePlugin, Protocol):
    """The base class of a retriever, which an arm selects with `retriever: plugin:NAME`.

    A subclass must implement `retrieve`, which may also return a list of rows without padding.
    `fit` and `open_scene` are optional.

    Raises:
        InputError: During a run, if `retrieve` returns the wrong shape, non-integers, or an item
            that is repeated, already seen or outside the scene's pool.
    """


Plugins = Mapping[str, CustomRetriever | CustomRanker | CustomReranker | Policy]
"""Plug-ins by the name that follows `plugin:` in a scenario."""
