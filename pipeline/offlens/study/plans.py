"""What `prepare` hands to each stage, as it lies in plans/.

`code` and `core` are fingerprints of the Python and the Rust that a stage runs.
"""

from typing import Any, NotRequired, TypedDict

Dumped = dict[str, Any]  # A record as JSON. The stage that needs it validates it again.


class CollectPlan(TypedDict):
    collection: Dumped
    code: str


class IngestPlan(TypedDict):
    name: str
    path: str
    read: Dumped
    env: Dumped | None
    files: list[str]  # Hashes, since DVC does not watch the user's files.
    code: str


class OwnScale(TypedDict):
    """What a user's own dataset is measured against."""

    reference: str | None
    min_return: float | None
    max_return: float | None
    beside: str | None  # One of the study's environments.


class MeasurePlan(TypedDict):
    """With `runs` and `schemes` for an environment, and with `own` for a user's dataset."""

    name: str
    bins: int | None
    runs: NotRequired[int]
    schemes: NotRequired[tuple[str, ...]]
    own: NotRequired[OwnScale]
    code: str
    core: str


class PlannedDataset(TypedDict):
    name: str
    run: int
    run_seed: int
    path: str  # Within data/.


class TrainPlan(TypedDict):
    name: str
    algorithm: str
    skipped: str | None  # The reason. A skipped plan has nothing more.
    job: NotRequired[Dumped]
    sources: NotRequired[list[PlannedDataset]]
    code: NotRequired[list[str]]  # The stage's, and the algorithm's.


class EvaluatePlan(TypedDict):
    name: str
    algorithms: dict[str, str]  # The fingerprint of each.
    episodes: int
    code: str


class ReportPlan(TypedDict):
    names: list[str]
    parameters: Dumped
    code: str
    core: str


Plan = CollectPlan | IngestPlan | MeasurePlan | TrainPlan | EvaluatePlan | ReportPlan
