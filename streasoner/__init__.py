"""Language models that reason about time series on the nodes of a graph.

These are the public names. Each is imported on first use, so only what needs torch pays for it.
"""

from streasoner import startup  # noqa: F401  # must run before any other import

# isort: split
lazy from bench.formats.parquet import load_items
lazy from bench.item import Item
lazy from bench.tasks import register_task
lazy from encoders.base import SeriesEncoder
lazy from encoders.registry import register_encoder
lazy from streasoner.config.evaluation import EvalSettings
lazy from streasoner.config.loading import Config, load_config
lazy from streasoner.evaluation import audit, compare
lazy from streasoner.model import Reasoner
lazy from streasoner.model.export import export
lazy from streasoner.model.processor import register_auto_classes
lazy from streasoner.qa import Answer, Query, ask
lazy from streasoner.readers import read, summarise
lazy from streasoner.reporting import write_report
lazy from streasoner.webui import serve
lazy from streasoner.workflows.ablation import ablate
lazy from streasoner.workflows.data import generate
lazy from streasoner.workflows.distillation import teach
lazy from streasoner.workflows.evaluation import evaluate
lazy from streasoner.workflows.pipeline import plan, run, train
lazy from streasoner.workflows.scenario_export import example, write_world
lazy from streasoner.workflows.scenario_writing import write_scenarios
lazy from synth.common.errors import InputError
lazy from synth.common.observation import Link, Observation
lazy from synth.llm_client import Endpoint
lazy from synth.scenario import Scenario
lazy from synth.sde.differentiable import NetworkSDE
lazy from synth.sde.simulation import simulate, simulate_many

__all__ = [
    "Answer",
    "Config",
    "Endpoint",
    "EvalSettings",
    "InputError",
    "Item",
    "Link",
    "NetworkSDE",
    "Observation",
    "Query",
    "Reasoner",
    "Scenario",
    "SeriesEncoder",
    "ablate",
    "ask",
    "audit",
    "compare",
    "evaluate",
    "example",
    "export",
    "generate",
    "load_config",
    "load_items",
    "plan",
    "read",
    "register_auto_classes",
    "register_encoder",
    "register_task",
    "run",
    "serve",
    "simulate",
    "simulate_many",
    "summarise",
    "teach",
    "train",
    "write_report",
    "write_scenarios",
    "write_world",
]
