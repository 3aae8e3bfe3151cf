"""`tnt-gym reproduce sensors`: how near the default learner comes to an exact filter that knows a sensor's fault."""

from pathlib import Path

from tnt_gym.reproduce.measuring import Trial
from tnt_gym.reproduce.sensors import settled
from tnt_gym.reproduce.sensors.faults import FAULTS
from tnt_gym.reproduce.sensors.measuring import learn_and_score
from tnt_gym.reproduce.targets import Case, Section, Target, measure_cases, publish, save
from tnt_gym.storage.files import check_writable

_TARGETS = Target("ceiling"), Target("gap"), Target("nodes"), Target("passing", least=90)


def _faults(title: str, how: str, online: bool) -> Section:
    return Section(
        title,
        "A 10×10 maze at noise 1/3, learned from one walk of 50,000 steps. The fault is in the walks for naming and "
        "testing too, but for the zeros at the start, and the exact filter knows it.",
        [
            Case(f"{fault}, {how}", Trial(fault, 50_000, online=online), _TARGETS, measure=learn_and_score)
            for fault in FAULTS
        ],
    )


SECTIONS = [
    _faults("Faults, through the wrapper", "online", True),
    _faults("Faults, by `fit`", "fitted", False),
    *settled.SECTIONS,
]


def reproduce(out: Path, *, quick: bool, scheduler: str | None, jobs: int) -> None:
    """Write sensors.json, and from it sensors.md."""
    check_writable(out / "sensors.json", out / "sensors.md")
    results = measure_cases(SECTIONS, quick=quick, scheduler=scheduler, jobs=jobs)
    save(out / "sensors.json", SECTIONS, results, quick=quick, cluster=scheduler is not None)
    publish(out / "sensors.json", "GrowingTNT behind faulty sensors")
