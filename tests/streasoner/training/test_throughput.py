"""What keeps a GPU busy: loader workers, and steps that read nothing back to the host."""

import traceback
from dataclasses import replace
from pathlib import Path

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from streasoner.config.training import SFTSettings
from streasoner.training.stage import fit
from streasoner.training.trainers.sft import SupervisedTrainer
from tests.training_cases import clone_trainable_weights, make_items, make_reasoner

SYNCHRONIZING_OPERATORS = ("_local_scalar_dense", "nonzero", "masked_select", "is_nonzero", "equal")


def test_loader_workers_do_not_change_the_result(tmp_path):
    align_items = [replace(item, task="align", trace="", options=()) for item in make_items(seed=1)]
    final_weights = []
    for worker_count, replay_items in ((0, align_items), (2, align_items), (0, ())):
        settings = SFTSettings(steps=4, batch_size=4, renumber=0.5, align_replay=0.5, loader_workers=worker_count)
        reasoner = make_reasoner(token_shift=2)
        fit("sft", reasoner, make_items(), settings, 0, tmp_path / str(len(final_weights)), replay_items=replay_items)
        final_weights.append(torch.cat([weight.flatten() for weight in clone_trainable_weights(reasoner).values()]))
    in_process, in_workers, without_replay = final_weights
    torch.testing.assert_close(in_workers, in_process, atol=1e-7, rtol=0)
    assert (without_replay - in_process).abs().max() > 1e-6


def test_only_logged_steps_read_from_the_device(tmp_path):
    settings = SFTSettings(steps=4, batch_size=4, log_every=4, optimizer="muon", precision="fp32")
    trainer = SupervisedTrainer("sft", make_reasoner(token_shift=2), make_items(), settings, 0, tmp_path)
    callers_by_step = {step: set() for step in range(5)}

    class SyncRecorder(TorchDispatchMode):
        def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
            if operator.overloadpacket.__name__ in SYNCHRONIZING_OPERATORS:
                frames = [
                    frame for frame in traceback.extract_stack()[:-1] if "torch" not in Path(frame.filename).parts
                ]
                callers_by_step[trainer.state.global_step].add(frames[-1].name)
            return operator(*args, **kwargs or {})

    with SyncRecorder():
        trainer.train()
    assert callers_by_step[2] <= {"_check_patch_count"}  # which asserts asynchronously on a GPU
    assert "on_step_end" in callers_by_step[4]
