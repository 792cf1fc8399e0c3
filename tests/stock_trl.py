"""Stock TRL, changed only as far as it takes to carry the series and the no-graph rollouts.

It is the reference in the gradient-parity tests, and the peer in the benchmarks.
"""

import json
from pathlib import Path

import torch
from datasets import Dataset
from trl import GRPOConfig, GRPOTrainer, SFTConfig, SFTTrainer
from trl.trainer.sft_trainer import DataCollatorForLanguageModeling

from streasoner.model import lora

COMMON_ARGUMENTS = {
    "use_cpu": not torch.cuda.is_available(),
    "dataloader_pin_memory": False,
    "report_to": "none",
    "save_strategy": "no",
    "disable_tqdm": True,
}


class StockSFT(SFTTrainer):
    def __init__(self, reasoner, items, output_directory, **options):
        reasoner.stage = "sft"
        prompts = reasoner.encode_batch(items)
        rows = [
            {"input_ids": prompt.ids + completion, "labels": [-100] * len(prompt) + completion, "row": row}
            for row, (prompt, completion) in enumerate(zip(prompts, reasoner.encode_targets(items), strict=True))
        ]
        collate_tokens = DataCollatorForLanguageModeling(reasoner.pad_id)

        def collate(batch):
            return collate_tokens(batch) | reasoner.collate([prompts[row["row"]].prefix for row in batch])

        defaults = {"bf16": False, "activation_checkpointing": False, "remove_unused_columns": False}
        args = SFTConfig(
            str(output_directory),
            dataset_kwargs={"skip_prepare_dataset": True},
            **COMMON_ARGUMENTS,
            **defaults | options,
        )
        super().__init__(reasoner.model, args, collate, Dataset.from_list(rows), processing_class=reasoner.tokenizer)

    def _send_telemetry(self):
        pass


class StockSGRPO(GRPOTrainer):
    """A prompt is an item's index, and its series travels in the `images` channel."""

    def __init__(self, reasoner, items, settings, reward, output_directory, **options):
        self.reasoner, self.items, self.settings, self.reward = reasoner, items, settings, reward
        reasoner.stage = "sgrpo"
        objective = {
            "num_generations": settings.group_size,
            "max_completion_length": settings.max_new_tokens,
            "temperature": settings.temperature,
            "beta": settings.kl,
            "epsilon": settings.clip_low,
            "epsilon_high": settings.clip_high,
            "delta": settings.dual_clip,
            "loss_type": "dapo",
            "use_bias_correction_kl": False,
            "learning_rate": settings.learning_rate,
        }
        defaults = {"bf16": False, "activation_checkpointing": False, "log_multimodal": False, "shuffle_dataset": False}
        args = GRPOConfig(str(output_directory), **COMMON_ARGUMENTS, **objective | defaults | options)
        dataset = Dataset.from_dict({"prompt": [str(index) for index in range(len(items))]})
        if not lora.has_adapter(reasoner.model):  # TRL loads the reference model from this directory
            config_path = Path(reasoner.model.name_or_path, "config.json")
            config_path.write_text(json.dumps(json.loads(config_path.read_text()) | {"auto_map": {}}))
        super().__init__(
            reasoner.model, self.compute_paired_rewards, args, dataset, processing_class=reasoner.tokenizer
        )

    def _tokenize_prompts(self, prompts, graph=True):
        encoded = self.reasoner.encode_batch([self.items[int(prompt)] for prompt in prompts], graph)
        return [prompt.ids for prompt in encoded], [[prompt.prefix] for prompt in encoded]

    def _get_image_inputs(self, images, input_ids):
        return self.reasoner.collate([prefix for (prefix,) in images])

    def compute_paired_rewards(self, prompts, completion_ids, **_):
        no_graph_ids = self._generate_single_turn(*self._tokenize_prompts(prompts, graph=False), self.num_generations)[
            0
        ]
        with_graph, without_graph = (
            torch.tensor(
                [
                    self.reward(self.items[int(prompt)], self.reasoner.decode(ids))
                    for prompt, ids in zip(prompts, rollout_ids, strict=True)
                ]
            )
            for rollout_ids in (completion_ids, no_graph_ids)
        )
        return (with_graph + self.settings.alpha * (with_graph > self.settings.beta * without_graph)).tolist()

    def _send_telemetry(self):
        pass
