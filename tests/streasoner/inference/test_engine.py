import numpy as np
import pytest
import torch
from scipy.stats import chisquare
from transformers import TopPLogitsWarper

from streasoner.inference import cascade_attention, decoder, decoding, engine, kv_cache, sample, scheduler
from streasoner.inference.decode_step import SamplingParameters, sample_next_tokens
from synth.common.errors import InputError
from tests.small_models import (
    compute_logits,
    generate_greedy_ids,
    make_input_ids,
    make_item,
    make_small_reasoner,
    make_varied_items,
)


@pytest.fixture(scope="module")
def reasoner():
    return make_small_reasoner()


def encode_paired_prompts(reasoner):
    items = make_varied_items()
    return reasoner.encode_batch(items) + reasoner.encode_batch(items[::4], graph=False)


def get_ids(groups):
    return [[completion.ids for completion in group] for group in groups]


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"lora": {}},
        {"token_shift": 3},
        {"input_mode": "text", "kv_heads": 4},
        {"prompt_style": "published", "layers": 1},
    ],
    ids=str,
)
def test_greedy_completions_match_generate(settings):
    reasoner = make_small_reasoner(**settings)
    prompts = encode_paired_prompts(reasoner)[::2]
    expected = [generate_greedy_ids(reasoner, prompt, 8) for prompt in prompts]
    assert len(set(map(tuple, expected))) > 1
    assert get_ids(sample(reasoner, prompts, max_new_tokens=8)) == [[ids] for ids in expected]


def test_lora_is_merged_into_copies_only_if_memory_allows(monkeypatch):
    reasoner = make_small_reasoner(lora={})
    prompts, module = encode_paired_prompts(reasoner)[:3], reasoner.backbone.layers[0].mlp.up_proj
    weights = {name: weight.clone() for name, weight in reasoner.model.state_dict().items()}
    merged_weight = decoder.Decoder(reasoner).layers[0].up.keywords["weight"]
    torch.testing.assert_close(merged_weight, module.base_layer.weight + module.get_delta_weight("default"))
    expected = sample(reasoner, prompts, max_new_tokens=8)
    torch.testing.assert_close(reasoner.model.state_dict(), weights, atol=0, rtol=0)

    monkeypatch.setattr(decoder, "get_free_memory", lambda _: 0)
    assert decoder.Decoder(reasoner).layers[0].up is module
    assert sample(reasoner, prompts, max_new_tokens=8) == expected


@pytest.mark.parametrize("variant", ["default", "unfused attention", "small batches", "accelerator buckets"])
def test_rows_that_end_early_do_not_affect_other_rows(monkeypatch, variant):
    if variant == "unfused attention":
        monkeypatch.setattr(kv_cache, "compute_partial_attention", cascade_attention.compute_unfused_attention)
    if variant == "small batches":
        monkeypatch.setattr(scheduler, "get_max_rows", lambda _: 5)
    if variant == "accelerator buckets":
        monkeypatch.setattr(decoding, "CPU_BUCKETS", decoding.ACCELERATOR_BUCKETS)
    reasoner, rng = make_small_reasoner(token_shift=2), np.random.default_rng(1)
    prompts = encode_paired_prompts(reasoner)
    counts = rng.integers(0, 4, len(prompts)).tolist()
    limits = rng.integers(1, 90, sum(counts)).tolist()
    groups = sample(reasoner, prompts, counts, max_new_tokens=limits, stop=False)

    assert [len(group) for group in groups] == counts
    assert [len(completion.ids) for group in groups for completion in group] == limits
    for prompt, group in zip(prompts, groups, strict=True):
        for completion in group:
            ids = make_input_ids(reasoner, prompt.ids + completion.ids[:-1])
            with torch.no_grad():
                logits = reasoner.model(ids, **reasoner.collate([prompt.prefix])).logits[0, len(prompt) - 1 :]
            logits[:, reasoner.banned_ids + reasoner.stop_ids] = -torch.inf
            chosen_logits = logits.gather(1, make_input_ids(reasoner, completion.ids).T)[:, 0]
            torch.testing.assert_close(chosen_logits, logits.amax(-1), atol=1e-3, rtol=0)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_merged_partial_attention_matches_attention_over_all_keys(reasoner, dtype):
    device, generator = reasoner.model.device, torch.Generator().manual_seed(0)
    query, key, value = (torch.randn(3, 2, size, 16, generator=generator).to(device, dtype) for size in (5, 48, 48))
    part_lengths = torch.tensor([[16, 7, 0], [0, 1, 16], [3, 16, 0]], device=device)  # some parts are empty
    masks = [cascade_attention.build_padding_mask(lengths, 16, dtype) for lengths in part_lengths]
    parts = [
        cascade_attention.compute_partial_attention(query, *part)
        for part in zip(key.split(16, dim=2), value.split(16, dim=2), masks, strict=True)
    ]
    expected = torch.nn.functional.scaled_dot_product_attention(
        query.double(), key.double(), value.double(), torch.cat(masks, dim=-1) == 0
    )
    tolerance = 1e-4 if dtype == torch.float32 else 3e-2
    merged = cascade_attention.merge_partial_attention(parts)
    torch.testing.assert_close(merged.double(), expected, atol=tolerance, rtol=0)


def test_equal_placeholders_with_different_series_share_no_cache(reasoner):
    values = np.random.default_rng(0).normal(size=(3, 40))
    prompts = reasoner.encode_batch([make_item(series, "?", None, options=()) for series in (values, values[:, ::-1])])
    assert prompts[0].ids == prompts[1].ids
    first, second = get_ids(sample(reasoner, prompts, max_new_tokens=12))
    assert first != second
    assert second == [generate_greedy_ids(reasoner, prompts[1], 12)]


@pytest.mark.parametrize("top_p", [1.0, 0.8])
def test_tokens_follow_the_distribution_of_transformers_logits_warpers(reasoner, top_p):
    item, count = make_varied_items()[0], 4000
    logits = compute_logits(reasoner, item)[-1:].double() / 0.7
    logits[:, reasoner.banned_ids] = -torch.inf
    expected = count * TopPLogitsWarper(top_p)(None, logits)[0].softmax(-1).cpu().numpy()
    (completions,) = sample(reasoner, [reasoner.encode(item)], count, temperature=0.7, top_p=top_p, max_new_tokens=1)
    counts = np.bincount([completion.ids[0] for completion in completions], minlength=len(expected))
    assert counts[expected == 0].sum() == 0
    is_frequent = expected > np.median(expected[expected > 5])
    observed_bins, expected_bins = ([*values[is_frequent], values[~is_frequent].sum()] for values in (counts, expected))
    assert chisquare(observed_bins, expected_bins).pvalue > 0.01


def test_a_token_with_zero_probability_is_never_sampled():
    logits = torch.tensor([[-torch.inf, 0.0, 0.0, 5.0]] * 2)
    uniforms = torch.tensor([[0], [np.nextafter(np.float32(1), 0)]])
    assert sample_next_tokens(logits, uniforms, SamplingParameters(1.0, 1.0, torch.tensor([3]))).tolist() == [[2], [1]]


def test_a_prompts_seed_fixes_its_completions_in_any_batch(reasoner):
    prompts = encode_paired_prompts(reasoner)
    seeds, options = list(range(len(prompts))), {"temperature": 1.0, "max_new_tokens": 6}
    together = get_ids(sample(reasoner, prompts, 2, seed=seeds, **options))
    assert get_ids(sample(reasoner, prompts[5:1:-1], 2, seed=seeds[5:1:-1], **options)) == together[5:1:-1]
    assert get_ids(sample(reasoner, prompts[:1], 2, seed=[99], **options)) != together[:1]
    assert together[0][0] != together[0][1]
    longer = sample(reasoner, prompts[:2], 2, seed=seeds[:2], temperature=1.0, max_new_tokens=[6, 6, 70, 70])
    assert get_ids(longer)[0] == together[0]


def test_a_completion_ends_at_its_stop_token_or_its_limit_whichever_is_first():
    reasoner = make_small_reasoner()
    prompt = encode_paired_prompts(reasoner)[0]
    ids = generate_greedy_ids(reasoner, prompt, 7)
    reasoner.stop_ids = [max(ids, key=ids.index)]
    length, ended_counts = ids.index(reasoner.stop_ids[0]) + 1, []
    limits = [256, length, length - 1]
    [[stopped, exact, cut_off]] = sample(reasoner, [prompt], 3, max_new_tokens=limits, on_done=ended_counts.append)
    assert stopped == exact == (ids[:length], reasoner.tokenizer.decode(ids[: length - 1]), True, None)
    assert cut_off.ids == ids[: length - 1] and not cut_off.finished
    assert sum(ended_counts) == 3


def test_a_second_call_reuses_the_cached_series(reasoner, monkeypatch):
    items, cache = make_varied_items(), {}
    no_graph_prompts = reasoner.encode_batch(items, graph=False)
    expected = sample(reasoner, no_graph_prompts, max_new_tokens=5)
    sample(reasoner, reasoner.encode_batch(items), max_new_tokens=1, cache=cache)
    monkeypatch.setattr(reasoner, "collate", None)
    assert sample(reasoner, no_graph_prompts, max_new_tokens=5, cache=cache) == expected


def test_batches_fit_the_kv_cache_capacity(reasoner, monkeypatch):
    monkeypatch.setattr(scheduler, "estimate_kv_cache_capacity", lambda _: 600)
    requests = engine.build_requests(reasoner, encode_paired_prompts(reasoner), 2, 30, 0)
    batches = list(scheduler.schedule_batches(reasoner, requests))
    assert sum(len(group) for batch in batches for group in batch) == len(requests) > len(batches) > 1
    for batch in batches:
        series_tokens = sum(len(group[0].prompt.prefix.ids) for group in batch)
        other_tokens = sum(
            len(request.prompt.suffix_ids) + sum(request.token_limits) for group in batch for request in group
        )
        assert series_tokens + other_tokens <= 600


def test_a_completion_stops_at_the_end_of_the_context():
    reasoner = make_small_reasoner(context=120)
    prompt = reasoner.encode(make_item(np.ones((2, 10))))
    [[completion]] = sample(reasoner, [prompt], max_new_tokens=10**9, stop=False)
    assert len(prompt) + len(completion.ids) == 120
    assert not completion.finished


def test_the_model_can_train_after_sampling():
    reasoner = make_small_reasoner()
    reasoner.model.train().activation_checkpointing_enable()
    prompt = encode_paired_prompts(reasoner)[0]
    sample(reasoner, [prompt], max_new_tokens=2)
    assert reasoner.model.training and reasoner.model.config._attn_implementation == "sdpa"
    reasoner.model(make_input_ids(reasoner, prompt.ids), **reasoner.collate([prompt.prefix])).logits.sum().backward()
    assert all(weight.grad.any() for weight in reasoner.backbone.layers.parameters())


@pytest.mark.parametrize(
    "options", [{"temperature": -1.0}, {"temperature": float("nan")}, {"max_new_tokens": 0}, {"top_p": 0.0}], ids=str
)
def test_invalid_options_raise_an_error_that_names_them(reasoner, options):
    with pytest.raises(InputError, match=next(iter(options))):
        sample(reasoner, encode_paired_prompts(reasoner), **options)
