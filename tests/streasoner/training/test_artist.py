"""Hierarchical policy optimisation against the paper's equations, computed here with the stock model."""

import signal
from dataclasses import replace
from itertools import count

import numpy as np
import pytest
import torch

from bench.config import Selection
from bench.item import Span
from bench.selection import rewards
from streasoner.config.policy import ArtistRLSettings
from streasoner.inference import Completion
from streasoner.inference.backends import LocalBackend
from streasoner.training.trainers import artist
from tests.small_models import compute_logits, make_input_ids, make_item, make_small_reasoner
from tests.training_workers import load_final_weights, run_workers

ITEM = make_item(np.random.default_rng(0).normal(size=(2, 60)))  # the answer is B
GOOD, BAD = '{"node": 1, "start": 2, "end": 3}', '{"node": 0, "start": 0, "end": 0}'


def format_answer(answer):
    return f"<think>So.</think><answer>{answer}</answer>"


# The controller's turns in four trajectories, of two rounds at most, and the reasoner's three samples after each.
CONTROLLER = [
    [format_answer(GOOD), format_answer("ACCEPT")],
    [BAD, format_answer(GOOD)],  # a format error, and then the round limit
    [format_answer(BAD), format_answer(GOOD.replace("3", "99"))],  # out of bounds
    [format_answer("{node")],
]
SAMPLES = [[format_answer("B")] * 3, [format_answer("B"), "B", format_answer("A")], [format_answer("A")] * 3]


@pytest.fixture
def make_trainer(monkeypatch, tmp_path):
    def make_trainer(samples=SAMPLES, controller=CONTROLLER, **changes):
        reasoner, turns = make_small_reasoner(), count()
        reasoner.selection = Selection(cells=6, rounds=2)

        def make_completion(text):
            return Completion([*reasoner.tokenizer.encode(text), reasoner.stop_ids[0]], text, True)

        def sample(backend, prompts, counts, **_):
            if counts[0] > 1:
                return [list(map(make_completion, texts)) for texts in samples[: len(prompts)]]
            turn, is_reasoner = divmod(next(turns), 2)
            if is_reasoner:
                return [[make_completion(format_answer("A"))]] * len(prompts)
            return [[make_completion(texts[turn])] for texts in controller if len(texts) > turn]

        monkeypatch.setattr(LocalBackend, "sample", sample)
        settings = ArtistRLSettings(group_size=4, samples=3, batch_size=1, precision="fp32", kl=0.5, **changes)
        return artist.ArtistTrainer(reasoner, [ITEM], settings, 0, tmp_path)

    return make_trainer


def collect_group(trainer):
    return trainer.collect_groups([ITEM], np.random.default_rng(0))[0]


def compute_log_probs(reasoner, prompt, completion):
    ids = make_input_ids(reasoner, prompt.ids + completion.ids)
    logits = reasoner.model(ids, **reasoner.collate([prompt.prefix])).logits[0, len(prompt) - 1 : -1]
    return logits.log_softmax(-1).gather(1, make_input_ids(reasoner, completion.ids).T)[:, 0]


def standardise(values):
    return (np.array(values) - np.mean(values)) / (np.std(values) + 1e-6)


def test_rewards_match_values_computed_from_the_equations(make_trainer):
    trainer = make_trainer()
    group = collect_group(trainer)
    assert [len(trajectory.episode.rounds) for trajectory in group.trajectories] == [1, 2, 1, 0]
    assert group.compute_controller_rewards(trainer.settings) == pytest.approx([3 + 1, 3 * 2 / 3 + 0.75, -1, -1])
    assert [samples and samples.rewards.tolist() for samples in group.reasoner_groups] == [
        [4, 4, 4],
        [4, 3.5, 1],
        [1, 1, 1],
        None,
    ]


def test_the_gradient_is_that_of_the_papers_objective(make_trainer):
    group = collect_group(make_trainer())
    trainer = make_trainer()
    policy = trainer.reasoner
    trained = {name: weight for name, weight in policy.model.named_parameters() if weight.requires_grad}
    for weight in trained.values():  # away from the reference, so that the penalty counts
        weight.data += 0.02 * torch.randn(weight.shape, generator=torch.Generator().manual_seed(0)).to(weight.device)
    trainer.current_gradient_accumulation_steps = 1
    trainer.training_step(trainer.model, {"prepared": [ITEM]})
    ours = {name: weight.grad.clone() for name, weight in trained.items()}
    assert not any("ts_encoder" in name for name in ours)

    objective = 0
    for trajectory, advantage in zip(group.trajectories, standardise([4, 2.75, -1, -1]), strict=True):
        objective += (
            advantage
            / 4
            * torch.stack([compute_log_probs(policy, *turn).mean() for turn in trajectory.controller]).mean()
        )
    chosen, start = group.reasoner_groups[1], make_small_reasoner()  # the only one whose correctness varies
    for completion, advantage in zip(chosen.completions, standardise([4, 3.5, 1]), strict=True):
        log_probs = compute_log_probs(policy, chosen.prompt, completion)
        log_ratio = compute_log_probs(start, chosen.prompt, completion).detach() - log_probs
        objective += (advantage * log_probs - 0.5 * (log_ratio.exp() - log_ratio - 1)).mean() / 3
    expected = dict(zip(trained, torch.autograd.grad(-objective, list(trained.values())), strict=True))
    torch.testing.assert_close(ours, expected, atol=1e-5, rtol=1e-4)


def test_tied_groups_have_zero_advantage_and_a_group_is_still_selected(make_trainer):
    trainer = make_trainer([[format_answer("B")] * 3] * 4, [CONTROLLER[0]] * 4)
    samples, questions = trainer.collect_policy_samples([ITEM], np.random.default_rng(0))
    assert (len(samples), questions) == (4 * 2 + 3, 1) and not any(sample.advantage for sample in samples)


def test_groups_are_chosen_in_proportion_to_their_variance():
    correctness = np.array([[1, 1, 0, 0], [1, 0, 0, 0], [1, 1, 1, 1]])
    assert rewards.compute_selection_probabilities(correctness) == pytest.approx([4 / 7, 3 / 7, 0])
    assert rewards.compute_selection_probabilities(correctness, variance_guided=False) == pytest.approx([1 / 3] * 3)
    assert rewards.compute_selection_probabilities(np.ones((2, 4))) == pytest.approx([0.5, 0.5])


def test_ablation_settings_change_the_samples(make_trainer):
    def collect_by_role(**changes):
        samples, _ = make_trainer(**changes).collect_policy_samples([ITEM], np.random.default_rng(0))
        return [[sample for sample in samples if sample.has_kl_penalty == expected] for expected in (False, True)]

    assert list(map(len, collect_by_role())) == [7, 3]
    assert list(map(len, collect_by_role(train_reasoner=False))) == [7, 0]
    calls, _ = collect_by_role(credit="last_call")
    assert [sample.weight * len(sample.completion.ids) for sample in calls] == pytest.approx([1 / 4] * 4)
    trainer = make_trainer(reliability=False)  # each trajectory's own answer was wrong
    assert collect_group(trainer).compute_controller_rewards(trainer.settings) == pytest.approx([1, 0.75, -1, -1])


def test_without_a_controller_the_reasoner_reads_everything(tmp_path):
    reasoner = make_small_reasoner()
    trainer = artist.ArtistTrainer(
        reasoner, [ITEM], ArtistRLSettings(controller=False, samples=3, max_new_tokens=4), 0, tmp_path
    )
    samples, _ = trainer.collect_policy_samples([ITEM], np.random.default_rng(0))
    assert [sample.prompt.ids for sample in samples] == [reasoner.encode(ITEM).ids] * 3


@pytest.mark.parametrize(
    "settings", [{}, {"input_mode": "text"}, {"prompt_style": "published", "encoder": {"layout": "published"}}]
)
def test_the_reasoner_sees_its_segments_and_nothing_else(settings):
    reasoner, item = make_small_reasoner(**settings), replace(ITEM, segments=(Span(1, 10, 22), Span(0, 30, 55)))

    def compute_logits_with_change(node, step):
        values = ITEM.observation.values.copy()
        values[node, step] += 0.5
        return compute_logits(reasoner, replace(item, observation=replace(ITEM.observation, values=values)))[-1]

    before = compute_logits(reasoner, item)[-1]
    assert [
        torch.equal(compute_logits_with_change(*position), before)
        for position in ((1, 9), (1, 22), (0, 15), (1, 21), (0, 30))
    ] == [True] * 3 + [False] * 2


def test_training_resumes_after_a_kill_and_runs_on_two_processes(tmp_path):
    sizes = {"steps": 3, "batch_size": 3, "group_size": 3, "samples": 2, "max_new_tokens": 5, "save_every": 0}
    stages = {"artist-rl": ArtistRLSettings(**sizes, learning_rate=1e-3)}
    alone, killed, two = (tmp_path / name for name in ("alone", "killed", "two"))
    assert run_workers(stages, alone) == [0]
    assert run_workers(stages, killed, kill=("training", 2)) == [-signal.SIGKILL]
    assert run_workers(stages, killed, kill=("training", 0)) == [0]
    torch.testing.assert_close(
        load_final_weights(killed, "artist-rl"), load_final_weights(alone, "artist-rl"), atol=0, rtol=0
    )
    assert run_workers(stages, two, processes=2) == [0, 0]
    torch.testing.assert_close(
        load_final_weights(two, "artist-rl", rank=1), load_final_weights(two, "artist-rl"), atol=0, rtol=0
    )
    assert not torch.equal(*(load_final_weights(out, "artist-rl")["model.norm.weight"] for out in (two, alone)))
