"""The wording of the notices about `sweep`, `power` and `export`."""

from cygnet.analysis.notices.tuning import TuningNotice
from cygnet.display.messages.types import NoticeFormatters

NOTICE_FORMATTERS: NoticeFormatters = {
    TuningNotice.ORACLE_CLOUD_MODEL: lambda: (
        "The cloud model is the oracle, which uses hidden state that no real system can observe."
    ),
    TuningNotice.DEFAULT_SERVICE_TIMES: lambda: (
        "The GPU service times are defaults, and not your measurements. "
        "Set fleet.service_ms, or fleet.batch_ms and fleet.row_ms, to measured values."
    ),
    TuningNotice.RESAMPLING_IGNORES_INTERFERENCE: lambda max_utilisation: (
        f"The arms load the fleet differently, and one loads it above {max_utilisation:.0%}. "
        "Resampling gives each arm the latencies of its own full rollout, whereas the arms of a "
        "split test share one fleet, so it is unsafe to size a test from these figures. "
        "`cygnet run` simulates the shared fleet."
    ),
    TuningNotice.EXPORT_WORSE_THAN_BASELINE: lambda: (
        "This policy performs worse than policy device, which only re-ranks on the phone."
    ),
    TuningNotice.EXPORT_EXCEEDS_LIMITS: lambda: "This policy exceeds the limits of its fleet.",
}
