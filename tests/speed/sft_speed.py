"""`sft`: one epoch of generated SFT data, from items to trained weights, including tokenisation."""

import tempfile
from pathlib import Path

from bench.generation.dataset import sample_items
from streasoner.config.training import SFTSettings
from streasoner.model import build_reasoner
from streasoner.training import auto_config
from streasoner.training.trainers.sft import SupervisedTrainer
from tests.speed.harness import measure, summarize, time_lap
from tests.speed.workloads import MODELS, PRECISION, USES_BF16, USES_GPU
from tests.stock_trl import StockSFT

BATCH_SIZE = 32
PEER_MICRO_BATCH_SIZE = 32 if USES_GPU else 8


def run_benchmarks(smollm, quick):
    options = {"model": "smollm", "scenario_count": 4} if smollm else {"model": "4x256", "scenario_count": 40}
    lap_count = 1 if smollm or quick else 3
    ours, peer = (measure(side, lap_count=lap_count, **options) for side in (time_ours, time_peer))
    yield summarize("sft", "TRL SFTTrainer", ours, peer, options | {"precision": PRECISION})


def time_ours(**options):
    def create_trainer(reasoner, items, directory):
        settings = SFTSettings(precision=PRECISION, batch_size=BATCH_SIZE)
        return SupervisedTrainer("sft", reasoner, items, settings, 0, directory)

    time_epochs(create_trainer, **options)


def time_peer(**options):
    """Batches grouped by length were faster than padded and padding-free ones."""

    def create_trainer(reasoner, items, directory):
        return StockSFT(
            reasoner,
            items,
            directory,
            bf16=USES_BF16,
            num_train_epochs=1,
            per_device_train_batch_size=PEER_MICRO_BATCH_SIZE,
            gradient_accumulation_steps=BATCH_SIZE // PEER_MICRO_BATCH_SIZE,
            train_sampling_strategy="group_by_length",
        )

    auto_config.configure_host_allocator()  # streasoner does this itself; a user could do it for the peer
    time_epochs(create_trainer, **options)


def time_epochs(create_trainer, model, scenario_count, lap_count):
    items = sample_items("sft", scenario_count)
    with tempfile.TemporaryDirectory() as directory:
        create_trainer(build_reasoner(MODELS[model], items), items[:4], Path(directory)).train()
        for _ in range(lap_count):
            reasoner = build_reasoner(MODELS[model], items)
            with time_lap():
                create_trainer(reasoner, items, Path(directory)).train()
