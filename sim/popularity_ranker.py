"""The ranker called `default`, which is also the logging ranker of a generated world."""

from sim.arrays import Floats
from sim.observations import Catalog, Request
from sim.protocols import Ranker


class PopularityRanker(Ranker):
    """Ranks candidates by `Catalog.popularity`, in the same order for every user."""

    def __init__(self, catalog: Catalog) -> None:
        assert catalog.popularity is not None
        self._popularity = catalog.popularity

    def score(self, request: Request) -> Floats:
        return self._popularity[request.candidates]
