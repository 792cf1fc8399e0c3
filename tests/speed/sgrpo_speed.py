"""`sgrpo_short` and `sgrpo_long`: whole S-GRPO steps with the paper's rule, KL 0.01 and groups of 8.

On both sides every completion reaches its token limit, and 70% of them count as correct. Each prompt has its own
observation, so no series is shared between questions.
"""

import tempfile
from contextlib import ExitStack
from pathlib import Path

from transformers import TrainerCallback

from bench.generation.dataset import sample_items
from streasoner.config.policy import RLSettings
from streasoner.model import build_reasoner, load_reasoner
from streasoner.training import auto_config
from streasoner.training.trainers.sgrpo import SpatialGRPOTrainer
from tests.speed import workloads
from tests.speed.harness import compute_median, measure, summarize, time_lap
from tests.stock_trl import StockSGRPO

LENGTHS = {
    "sgrpo_short": {"prompt_tokens": 1200, "new_tokens": 128},
    "sgrpo_long": {"prompt_tokens": 1000, "new_tokens": 600},
}
PEER_MICRO_BATCH_SIZE = 32 if workloads.USES_GPU else 2


class StepTimer(TrainerCallback):
    def on_step_begin(self, *_, **__):
        self.lap = ExitStack()
        self.lap.enter_context(time_lap())

    def on_step_end(self, *_, **__):
        self.lap.close()


def run_benchmarks(smollm, quick):
    size = {"model": "smollm", "batch_size": 1} if smollm else {"model": "4x256", "batch_size": 4 if quick else 8}
    step_count = 1 if smollm or quick else 2
    for name, lengths in LENGTHS.items():
        options = size | lengths
        ours = measure(time_ours, bonus="paper", step_count=step_count, **options)
        plain = measure(time_ours, bonus="none", step_count=step_count, **options)
        peer = measure(time_peer, bonus="paper", step_count=step_count, **options)
        row = summarize(name, "TRL GRPOTrainer", ours, peer, options | {"precision": workloads.PRECISION})
        yield row | {"over_plain_grpo": round(compute_median(ours) / compute_median(plain), 2)}


def time_ours(**options):
    def create_trainer(reasoner, items, settings, directory):
        return SpatialGRPOTrainer(reasoner, items, settings, 0, directory)

    workloads.script_rollouts()
    time_steps(create_trainer, **options)


def time_peer(**options):
    auto_config.configure_host_allocator()  # streasoner does this itself; a user could do it for the peer
    time_steps(create_stock_trainer, **options)


def create_stock_trainer(reasoner, items, settings, directory, micro_batch_size=PEER_MICRO_BATCH_SIZE, **options):
    row_count = settings.batch_size * settings.group_size
    micro_batch_size = min(micro_batch_size, row_count)
    return StockSGRPO(
        reasoner,
        items,
        settings,
        workloads.create_scripted_reward(),
        directory,
        bf16=settings.precision == "bf16",
        max_steps=settings.steps,
        per_device_train_batch_size=micro_batch_size,
        gradient_accumulation_steps=row_count // micro_batch_size,
        generation_kwargs={"min_new_tokens": settings.max_new_tokens},
        **options,
    )


def time_steps(create_trainer, bonus, model, batch_size, step_count, prompt_tokens, new_tokens):
    corpus = sample_items("sft", 2 * batch_size * step_count)
    items = workloads.select_one_question_per_scenario(corpus)[: batch_size * step_count]
    with tempfile.TemporaryDirectory() as directory:
        model_directory = Path(directory, "model")
        build_reasoner(workloads.MODELS[model], corpus).save_pretrained(model_directory)

        def build_trainer(items, **sizes):
            settings = RLSettings(precision=workloads.PRECISION, bonus=bonus, compile=False, **sizes)
            return create_trainer(load_reasoner(model_directory, trainable=True), items, settings, Path(directory))

        build_trainer(items[:1], steps=1, batch_size=1, max_new_tokens=4).train()
        items = workloads.lengthen_items(load_reasoner(model_directory), items, prompt_tokens)
        trainer = build_trainer(items, steps=step_count, batch_size=batch_size, max_new_tokens=new_tokens)
        trainer.add_callback(StepTimer())
        trainer.train()
