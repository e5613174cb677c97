"""The `World` interface, and its generated and fitted implementations.

A world includes hidden state, so rankers and policies never receive one, except for the oracles.
Only `World.build` chooses between the implementations.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple, Self, override

import numpy as np

from scenarios.schema import Scenario
from sim.arrays import Ints
from sim.behaviour import Behaviour
from sim.fitted.click_model import FittedClickModel, LatentParameters, apply_behaviour_settings
from sim.fitted.retrieval import LogFrequencyRetriever, LoggedRanker
from sim.fitted.scenes import ItemPools, build_item_pools, map_effects_to_calendar
from sim.fitted.storage import FittedWorldData, load_verified_manifest
from sim.generated.click_model import GeneratedClickModel
from sim.generated.items import ItemParameters, generate_audience_profiles, generate_items
from sim.generated.retrieval import CategoryRetriever
from sim.generated.scenes import SceneParameters, generate_scenes
from sim.id_mapping import IdMapping
from sim.items import compute_popularity
from sim.observations import Catalog, Log
from sim.popularity_ranker import PopularityRanker
from sim.protocols import Ranker, Retriever
from sim.randomness import KeyedRng
from sim.scenes import SceneCalendar, generate_calendar
from sim.users import Population, generate_users


class CategoricalColumn(NamedTuple):
    """A dictionary-encoded column, in which `codes` index `labels`."""

    codes: Ints
    labels: Iterable[str]


@dataclass(frozen=True)
class World(ABC):
    """The simulated environment of one replicate: its scenes, items, users and click model."""

    scenario: Scenario
    calendar: SceneCalendar
    catalog: Catalog

    @staticmethod
    def build(scenario: Scenario) -> World:
        """Return the generated or fitted world of `scenario`. Recent worlds are cached.

        Raises:
            InputError: A fitted world's directory is missing, or has changed.
        """
        if not scenario.learned.folder:
            return _build_cached_world(GeneratedWorld, scenario.model_dump_json())
        load_verified_manifest(scenario.learned)  # A cached world's directory may have changed.
        return _build_cached_world(FittedWorld, scenario.model_dump_json())

    @classmethod
    @abstractmethod
    def from_scenario(cls, scenario: Scenario) -> Self:
        """Build a world of this class, without the cache."""

    def select_arm(self, name: str) -> Self:
        """Return the same world, with the serving and fleet settings of the arm `name`."""
        return replace(self, scenario=self.scenario.select_arm(name))

    def create_population(self, ids: Ints) -> Population:
        """Return the users with these `ids`."""
        return generate_users(self.scenario, ids)

    def create_session_rng(self, user: Ints, session: Ints) -> KeyedRng:
        """Return the root of all random streams of each session, the same in every arm."""
        return KeyedRng.from_seed(self.scenario.seed, "session", user, session)

    @abstractmethod
    def create_behaviour(self, users: Population) -> Behaviour:
        """Return the hidden click model of `users`."""

    @abstractmethod
    def create_default_retriever(self) -> Retriever:
        """Return the retriever that an arm uses unless it names another."""

    @abstractmethod
    def create_logging_ranker(self) -> Ranker:
        """Return the ranker that represents the production system before the test."""

    @abstractmethod
    def get_source_columns(
        self, log: Log, row_indices: Ints, items: Ints, include_user_ids: bool
    ) -> dict[str, CategoricalColumn]:
        """Return the impression log's columns that hold ids from a real log, by column name.

        Impression i showed `items[i]` in the session `log[row_indices[i]]`. Unless
        `include_user_ids` is set, columns that could identify a real user are omitted.
        """


@dataclass(frozen=True)
class GeneratedWorld(World):
    """A world that is sampled from the scenario's settings and seed."""

    items: ItemParameters
    scenes: SceneParameters

    @classmethod
    @override
    def from_scenario(cls, scenario: Scenario) -> Self:
        items = generate_items(scenario.items, scenario.seed)
        calendar = generate_calendar(scenario)
        scenes = generate_scenes(scenario, calendar, items)
        attributes = items.attributes.astype(np.float32)
        catalog = Catalog(
            categories=scenario.items.categories,
            category=items.category,
            attributes=attributes,
            pool=scenes.pool,
            audience=generate_audience_profiles(items, scenario.seed),
            popularity=compute_popularity(attributes),
        )
        return cls(scenario, calendar, catalog, items, scenes)

    @override
    def create_behaviour(self, users: Population) -> Behaviour:
        return GeneratedClickModel(self.scenario.behaviour, self.items, self.scenes, users)

    @override
    def create_default_retriever(self) -> Retriever:
        return CategoryRetriever(self.catalog, self.scenario.retrieval, self.scenario.seed)

    @override
    def create_logging_ranker(self) -> Ranker:
        return PopularityRanker(self.catalog)

    @override
    def get_source_columns(
        self, log: Log, row_indices: Ints, items: Ints, include_user_ids: bool
    ) -> dict[str, CategoricalColumn]:
        return {}


@dataclass(frozen=True)
class FittedWorld(World):
    """One posterior sample of the fit to a real log. The scenario's seed selects the sample."""

    data: FittedWorldData
    id_mapping: IdMapping
    item_pools: ItemPools
    latent_parameters: LatentParameters

    @classmethod
    @override
    def from_scenario(cls, scenario: Scenario) -> Self:
        data = FittedWorldData.read(scenario.learned, scenario.seed)
        observed = data.observed
        calendar = generate_calendar(scenario)
        item_pools = build_item_pools(scenario, calendar, data)
        id_mapping = IdMapping(
            data.items,
            data.source_users,
            list(calendar.name),
            observed.sessions.cumsum() / observed.sessions.sum(),
            scenario.seed,
            scenario.users.activity_spread,
        )
        catalog = Catalog(
            categories=len(data.manifest.categories),
            category=observed.category,
            attributes=observed.attributes,
            pool=item_pools.items,
            audience=observed.audience,
            popularity=np.log((observed.clicks + 0.5) / (observed.clicks.max() + 1)),
            directory=id_mapping,
        )
        behaviour, effects = apply_behaviour_settings(scenario.behaviour, data)
        latent_parameters = LatentParameters(
            behaviour=behaviour,
            effects=map_effects_to_calendar(effects, scenario, calendar, data),
            category=observed.category,
            category_shares=item_pools.category_shares,
            is_low_support=observed.shown < data.manifest.thin_below,
        )
        return cls(scenario, calendar, catalog, data, id_mapping, item_pools, latent_parameters)

    @override
    def create_population(self, ids: Ints) -> Population:
        profile = self.data.observed.profile[self.id_mapping.get_source_user_indices(ids)]
        return replace(super().create_population(ids), profile=profile)

    @override
    def create_behaviour(self, users: Population) -> Behaviour:
        source_user_indices = self.id_mapping.get_source_user_indices(users.id)
        return FittedClickModel(self.latent_parameters, source_user_indices)

    @override
    def create_default_retriever(self) -> Retriever:
        return LogFrequencyRetriever(self.catalog, self.item_pools, self.scenario)

    @override
    def create_logging_ranker(self) -> Ranker:
        return LoggedRanker(self.catalog, self.item_pools, self.scenario.seed)

    @override
    def get_source_columns(
        self, log: Log, row_indices: Ints, items: Ints, include_user_ids: bool
    ) -> dict[str, CategoricalColumn]:
        mapping = self.id_mapping
        columns = {"item": CategoricalColumn(items, mapping.items["item"])}
        if include_user_ids:
            # A category's name may identify a user: it can be a seller's id.
            columns["category"] = CategoricalColumn(
                self.catalog.category[items], self.data.manifest.categories
            )
            columns["source_user"] = CategoricalColumn(
                mapping.get_source_user_indices(log.user)[row_indices], mapping.source_users["user"]
            )
        return columns


@lru_cache(maxsize=4)  # A worker runs many short tasks in a few worlds.
def _build_cached_world(world_class: type[World], scenario_json: str) -> World:
    return world_class.from_scenario(Scenario.model_validate_json(scenario_json))
