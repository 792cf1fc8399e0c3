"""Question templates for scenarios with a domain's own dynamics, as in the `hard` suite."""

from bench.tasks.hard.base import HardTemplate
from bench.tasks.hard.correlation import Carrier, Delay
from bench.tasks.hard.entity import NodeRole
from bench.tasks.hard.etiology import Origin, SystemScenario
from bench.tasks.hard.structure import Driver
from bench.tasks.hard.what_if import KeptEvent, LostEvent

HARD_TEMPLATE_CLASSES: tuple[type[HardTemplate], ...] = (
    SystemScenario,
    Origin,
    NodeRole,
    Carrier,
    Delay,
    LostEvent,
    KeptEvent,
    Driver,
)
