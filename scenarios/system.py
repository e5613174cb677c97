"""The settings of the serving system: retrieval, the feed, the GPU fleet, networks and phones."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from scenarios.fields import Coefficient, Fraction, Name, SettingsSection
from scenarios.latency_samples import MAX_LATENCY_SAMPLES

Milliseconds = Annotated[float, Field(ge=0, le=60_000)]
ROW_MS_BY_RANKER = {
    "dnn": 0.1389,
    "mmoe": 0.1442,
    "ple": 0.1675,
    "hmoe": 0.1739,
    "star": 0.1808,
    "pepnet": 0.1889,
    "hinet": 0.1865,
    "swan": 0.1741,
}
"""GPU time per scored candidate, from Table 14 of the SwAN paper. Other rankers use SwAN's."""
REPLICA_SETTING_NAMES = ("batch_ms", "row_ms", "service_ms", "max_batch", "queue_size")
"""The fleet settings that an arm may override."""


class RetrievalSettings(SettingsSection):
    """The weights of the retriever, in standard deviations of an item's popularity."""

    profile: Coefficient = 1.0
    """The weight of the user's profile, which raises the priority of the categories that similar
    users choose."""
    session: Coefficient = 1.9
    """The priority that the session's latest click adds to its category. Earlier clicks add
    less."""
    diversity: Coefficient = 0.2
    """The priority that each retrieved item subtracts from the next item of its category."""
    noise: Coefficient = 0.3
    """The standard deviation of the noise that is added to each category's priority, drawn once per
    session."""
    cost: float = Field(0.1, ge=0, le=100)
    """The fleet time of one retrieval, as a fraction of the time to score its candidates."""


class ServingSettings(SettingsSection):
    """The sizes of the feed and the phone's cache, and the timeout and retries of a request."""

    candidates: int = Field(60, ge=1, le=1_000)
    """The number of items that the cloud retrieves and ranks for a session. A re-fresh replaces
    those that the user has not seen."""
    page_size: int = Field(6, ge=1, le=100)
    """The number of items on a page."""
    cache_pages: int = Field(4, ge=1, le=50)
    """The number of pages that one reply from the cloud stores in the phone's cache."""
    item_bytes: int = Field(600, ge=0, le=10_000_000)
    """The size of one cached item in a reply, including its embedding."""
    timeout_ms: float = Field(800.0, gt=0, le=60_000)
    """How long the phone waits for a reply before it falls back to its cache."""
    retries: int = Field(2, ge=0, le=10)
    """The number of retries after an initial request or a cache refill fails. A re-fresh is never
    retried."""
    backoff_ms: float = Field(500.0, ge=0, le=60_000)
    """The delay before the first retry. It doubles with each further retry."""

    @property
    def cache_size(self) -> int:
        """The number of items that the phone's cache holds."""
        return self.page_size * self.cache_pages


class FleetSettings(SettingsSection):
    """The size, service times, price and latency limits of the GPU fleet."""

    gpus: int = Field(8, ge=0, le=1_000_000)
    """The number of GPU replicas that serve the cloud ranker."""
    batch_ms: float = Field(4.0, ge=0, le=60_000)
    """The fixed GPU time per batch. The default is an assumption, so replace it with your own
    measurement."""
    row_ms: float | None = Field(None, ge=0, le=1_000)
    """The GPU time per scored candidate. The default is the ranker's time in Table 14 of the SwAN
    paper."""
    service_ms: dict[Annotated[int, Field(ge=1, le=10_000)], Milliseconds] = {}  # noqa: RUF012
    """Your measured time per batch, keyed by the number of requests in the batch. It replaces
    `batch_ms` and `row_ms`."""
    max_batch: int = Field(8, ge=1, le=10_000)
    """The maximum number of requests in a batch. An idle GPU takes all queued requests, up to this
    number."""
    queue_size: int = Field(64, ge=1, le=10_000)
    """The maximum number of queued requests at one replica. Further requests are dropped, and time
    out."""
    price_per_gpu_hour: float = Field(2.5, ge=0, le=1e9)
    """The price of one GPU for one hour, in any currency. Costs are reported in the same
    currency."""
    max_p99_ms: float | None = Field(None, gt=0)
    """The limit on end-to-end p99 latency in the worst hour. A sweep recommends only configurations
    within it."""
    max_p99_ms_by_class: dict[Name, Annotated[float, Field(gt=0)]] = {}  # noqa: RUF012
    """Additional p99 limits, keyed by network class or phone class. The latency of a phone class
    includes its inference time."""

    @property
    def price_per_gpu_day(self) -> float:
        return 24 * self.price_per_gpu_hour

    @property
    def has_default_times(self) -> bool:
        """Whether the service times are the defaults for SwAN, and not the user's measurements."""
        return (
            self.batch_ms == FleetSettings().batch_ms
            and self.row_ms in (None, ROW_MS_BY_RANKER["swan"])
            and not self.service_ms
        )

    @model_validator(mode="after")
    def _check_service_times(self) -> Self:
        if not self.service_ms:
            return self
        times_ms = [time_ms for _, time_ms in sorted(self.service_ms.items())]
        if len(times_ms) < 2 or times_ms != sorted(times_ms):
            raise ValueError(
                "service_ms needs two or more batch sizes, and times that never fall as the batch "
                "size grows."
            )
        if self.row_ms is not None or self.batch_ms != FleetSettings().batch_ms:
            raise ValueError("service_ms replaces batch_ms and row_ms. Remove those two settings.")
        return self


class Incident(SettingsSection):
    """An interval during the test with fewer GPUs, more traffic or a slower network."""

    start_day: int = Field(0, ge=0, le=364)
    """The day on which the incident starts. The test's first day is 0."""
    start_hour: float = Field(0.0, ge=0, lt=24)
    """The hour of the day at which the incident starts."""
    hours: float = Field(gt=0, le=24 * 365)
    """The duration of the incident."""
    daily: bool = False
    """If true, the incident repeats on every later day."""
    gpus_lost: int = Field(0, ge=0, le=1_000_000)
    """The number of replicas that are down."""
    traffic: float = Field(1.0, gt=0, le=1_000)
    """A multiplier on the real traffic that loads the fleet. Simulated users arrive at their normal
    rate."""
    network_slowdown: float = Field(1.0, ge=1, le=1_000)
    """A multiplier on the time that each request spends on the network."""

    @model_validator(mode="after")
    def _check_effect_and_duration(self) -> Self:
        if (self.gpus_lost, self.traffic, self.network_slowdown) == (0, 1, 1):
            raise ValueError("has no effect. Set gpus_lost, traffic or network_slowdown.")
        if self.daily and self.hours > 24:
            raise ValueError(f"hours must be at most 24 in a daily incident, got {self.hours:g}.")
        return self


class NetworkClass(SettingsSection):
    """The latency, bandwidth and reliability of one class of network."""

    share: Fraction = 1.0
    """The share of users on this class of network."""
    latency_ms: Milliseconds | None = None
    """The median round-trip time. `network.jitter` sets the spread around it."""
    p50_ms: Milliseconds | None = None
    """Your measured median round-trip time, excluding server time. Give it with `p95_ms` and
    `p99_ms`, instead of `latency_ms`."""
    p95_ms: Milliseconds | None = None
    """Your measured 95th percentile of the round-trip time."""
    p99_ms: Milliseconds | None = None
    """Your measured 99th percentile of the round-trip time."""
    samples: tuple[Milliseconds, ...] = Field((), max_length=MAX_LATENCY_SAMPLES)
    """Measured round-trip times in ms, instead of `latency_ms` or the percentiles. Give a list, or
    a file with one value per line. A long file is downsampled."""
    mbps: float | None = Field(None, gt=0)
    """The download speed, in megabits per second. By default, the round-trip time is taken to
    include the download."""
    loss: Fraction = 0.0
    """The fraction of requests that are lost."""
    offline: Fraction = 0.0
    """The fraction of the time for which a user is offline."""

    @model_validator(mode="after")
    def _check_round_trip_settings(self) -> Self:
        percentiles_ms = [
            value for value in (self.p50_ms, self.p95_ms, self.p99_ms) if value is not None
        ]
        is_set_by_form = [self.latency_ms is not None, bool(percentiles_ms), bool(self.samples)]
        if is_set_by_form.count(True) != 1:
            raise ValueError(
                "needs one of these, and only one: latency_ms; p50_ms, p95_ms and p99_ms; or "
                "samples. To remove a setting that the class has by default, set it to null."
            )
        if percentiles_ms and (
            len(percentiles_ms) < 3
            or percentiles_ms != sorted(percentiles_ms)
            or percentiles_ms[0] == 0
        ):
            raise ValueError("needs all three percentiles, with 0 < p50_ms ≤ p95_ms ≤ p99_ms.")
        return self


class DeviceClass(SettingsSection):
    """The speed of one class of phone."""

    share: Fraction
    """The share of users with this class of phone."""
    inference_ms: float = Field(ge=0, le=60_000)
    """The time to run the on-device models before a page."""


def _check_shares(shares: list[float]) -> None:
    if abs(sum(shares) - 1) > 1e-6:
        raise ValueError(f"the shares of the classes must sum to 1, got {sum(shares):g}.")


class NetworkSettings(SettingsSection):
    """The networks between the phones and the cloud."""

    classes: Annotated[dict[Name, NetworkClass], Field(max_length=50)] = {  # noqa: RUF012
        "wifi": NetworkClass(share=0.55, latency_ms=20, mbps=50, loss=0.001),
        "cellular": NetworkClass(share=0.42, latency_ms=40, mbps=20, loss=0.002, offline=0.002),
        "weak": NetworkClass(share=0.03, latency_ms=70, mbps=5, loss=0.02, offline=0.02),
    }
    """The network classes, by name. Each user is always on the same class."""
    jitter: float = Field(0.3, ge=0, le=3)
    """The log-normal σ of the round-trip time, for classes that set `latency_ms`."""
    offline_spell_s: float = Field(30.0, ge=1)
    """The length of one offline interval, in seconds."""

    @model_validator(mode="after")
    def _check_class_shares(self) -> Self:
        _check_shares([network_class.share for network_class in self.classes.values()])
        return self


class DeviceSettings(SettingsSection):
    """The users' phones."""

    classes: Annotated[dict[Name, DeviceClass], Field(max_length=50)] = {  # noqa: RUF012
        "high-end": DeviceClass(share=0.3, inference_ms=2),
        "mid-range": DeviceClass(share=0.5, inference_ms=5),
        "low-end": DeviceClass(share=0.2, inference_ms=15),
    }
    """The phone classes, by name."""

    @model_validator(mode="after")
    def _check_class_shares(self) -> Self:
        _check_shares([device_class.share for device_class in self.classes.values()])
        return self
