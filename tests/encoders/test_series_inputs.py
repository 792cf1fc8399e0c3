import re
from io import BytesIO

import numpy as np
import pytest
import torch
from PIL import Image

from encoders.base import embed_numbers
from encoders.normalization import fill_missing_values, scale_by_range, scale_stbench
from encoders.patch_encoder import CHANNEL_COUNT, PatchEncoder, build_pointer_labels
from encoders.plot import render_plot, render_plot_png
from encoders.streasoner_encoder import STReasonerEncoder
from encoders.text import format_number_lists, format_range_headers
from streasoner.config.model import EncoderSettings

RNG = np.random.default_rng(0)
WALKS = RNG.normal(size=(3, 47)).cumsum(axis=1)
STEPS = np.arange(47.0)


SETTINGS = EncoderSettings()


def build_windows(values, offsets):
    """[patches, window, channels] for patches of 10 with 3 steps on either side."""
    rows = PatchEncoder.build_patches(np.array(values), np.array(offsets), SETTINGS).values
    return rows[:, : 16 * CHANNEL_COUNT].reshape(-1, 16, CHANNEL_COUNT)


def encode(encoder, values, number_embeddings):
    patches = PatchEncoder.build_patches(values, np.arange(values.shape[1]), SETTINGS)
    return encoder(*map(torch.from_numpy, patches), number_embeddings)


@pytest.mark.parametrize("scale", [scale_by_range, scale_stbench])
def test_scaling_can_be_undone(scale):
    values = np.vstack([WALKS * 1e6, WALKS * 1e-3 + 5, np.full(47, 7.0)])
    scaled = scale(values)
    np.testing.assert_allclose(scaled.center + scaled.scale * scaled.values, values, rtol=1e-12)


def test_default_scaling_uses_median_and_range():
    for values in (WALKS, WALKS[:, 1:]):
        scaled = scale_by_range(values).values
        np.testing.assert_allclose([np.median(scaled, axis=1), np.ptp(scaled, axis=1) - 1], 0, atol=1e-12)


def test_patches_do_not_depend_on_the_unit():
    np.testing.assert_allclose(build_windows(WALKS * 1e-3 + 2, STEPS), build_windows(WALKS * 1e6, STEPS), atol=1e-6)


@pytest.mark.parametrize("seed", range(5))
def test_header_and_scaled_values_reconstruct_the_series(seed):
    rng = np.random.default_rng(seed)
    for size in 10.0 ** np.arange(-3, 7):
        values = size * (rng.normal() + 10 ** rng.uniform(-4, 1) * rng.random((1, 20)))
        low, high = map(float, re.fullmatch(r"\(min (\S+), max (\S+)\)", format_range_headers(values)[0]).groups())
        assert low < high
        shape = scale_by_range(values).values
        np.testing.assert_allclose(low + (shape - shape.min()) * (high - low), values, atol=0.05 * np.ptp(values))


def test_headers_are_short():
    rows = [[12.34, 45.61], [1e-9, 512.3], [1000.21, 1000.93], [0, 0], [-0.00123, 0.004], [np.nan, np.nan]]
    assert format_range_headers(np.array(rows)) == [
        "(min 12.3, max 45.6)",
        "(min 0.00, max 512)",
        "(min 1000.21, max 1000.93)",
        "(min 0, max 0)",
        "(min -0.00123, max 0.00400)",
        "(no readings)",
    ]


def test_numbers_have_two_decimals_unless_that_would_flatten_them():
    rows = np.array([[1, np.nan, 3.456], [0.001, 0.002, 0.0035], [np.nan] * 3])
    assert format_number_lists(rows) == ["[1.00, nan, 3.46]", "[0.0010, 0.0020, 0.0035]", "[nan, nan, nan]"]


def test_missing_values_are_interpolated_in_time_and_masked():
    values, offsets = [[0, np.nan, 8, 2], [np.nan] * 4], [0, 1, 4, 5]
    assert fill_missing_values(np.array(values), np.array(offsets)).tolist() == [[0, 2, 8, 2], [0, 0, 0, 0]]
    first, empty = build_windows(values, offsets)
    value, _, _, missing, change, _, _, interval = first[2:8].T  # from a step before the series to one after it
    assert value.tolist() == [-0.5, -0.5, 0, 1.5, 0, 0]
    np.testing.assert_allclose(change, np.tanh([0, 0, 1, 3, -3, 0]), atol=1e-6)
    assert missing.tolist() == [1, 0, 1, 0, 0, 1]
    np.testing.assert_allclose(interval, [0, 0, 0, np.log(3), 0, 0])
    assert np.isfinite(empty).all() and empty[:, 3].all()


def test_patch_sees_its_context_and_the_same_window_of_the_other_nodes():
    positions = PatchEncoder.build_patches(WALKS, STEPS, SETTINGS).positions
    assert positions[5:10].tolist() == [[1, start, start, 47] for start in range(0, 47, 10)]
    window, scaled = build_windows(WALKS, STEPS)[7], scale_by_range(WALKS).values[:, 17:33]
    np.testing.assert_allclose(window[:, 0], 2 * scaled[1], atol=1e-6)
    np.testing.assert_allclose(window[:, 2], scaled[0] + scaled[2], atol=1e-6)


def test_partial_streasoner_patch_repeats_last_value_at_last_position():
    settings = EncoderSettings(layout="published", patch_size=4, max_steps=99)
    values, positions = STReasonerEncoder.build_patches(np.array([[0, 1, 2, 1, 1.0]]), np.arange(5), settings)
    assert values.tolist() == [[-1, 0, 1, 0], [0, 0, 0, 0]]
    assert positions.tolist() == [[0, 1, 2, 3], [4, 99, 99, 99]]


def test_embedded_numbers_are_distinct():
    numbers = torch.tensor([1, 2, 10, 11, 12, 21, 100, 102, 120, 201, 675, 4090, 12280])
    digit_embeddings = torch.randn(10, 32, generator=torch.Generator().manual_seed(0))
    assert torch.pdist(embed_numbers(numbers, digit_embeddings)).min() > 1


@pytest.mark.parametrize("sign", [1, -1])
def test_pointer_adds_the_embedding_of_the_step_that_it_selects(sign):
    torch.manual_seed(0)
    encoder, number_embeddings = PatchEncoder(SETTINGS, 128), torch.randn(1000, 128)
    label = build_pointer_labels([(0, 23, sign)], 1, 47, 10)[2]
    with torch.no_grad():
        encoder.pointer.bias[label] = 100
        output = encode(encoder, WALKS[:1], number_embeddings)[2]
    scores = number_embeddings @ (output - number_embeddings[0]).roll(-64)
    assert scores.argmax() == 23


def test_observations_in_one_batch_do_not_affect_each_other():
    torch.manual_seed(0)
    encoder, number_embeddings = PatchEncoder(SETTINGS, 32), torch.randn(10, 32)
    parts = [PatchEncoder.build_patches(values, STEPS, SETTINGS) for values in (WALKS[:2], WALKS[2:])]
    output = encoder(*(torch.from_numpy(np.concatenate(pair)) for pair in zip(*parts, strict=True)), number_embeddings)
    torch.testing.assert_close(output[10:], encode(encoder, WALKS[2:], number_embeddings), atol=1e-4, rtol=0)


@pytest.mark.parametrize("scale", [0.02, 0.2])
def test_patch_embedding_keeps_the_scale_of_token_embeddings(scale):
    torch.manual_seed(0)
    encoder = PatchEncoder(SETTINGS, 128)
    encoder.mlp[-1].weight.data.mul_(100)
    assert scale < encode(encoder, WALKS, scale * torch.randn(10, 128)).std() < 2 * scale


def test_plot_has_requested_size_and_shows_isolated_value():
    assert Image.open(BytesIO(render_plot_png(WALKS, 333))).size == (333, 333)
    isolated = np.array([[0, 9, 0, 9, 0], [np.nan, np.nan, 5, np.nan, np.nan]])
    assert render_plot(isolated).tobytes() != render_plot(np.where(isolated == 5, np.nan, isolated)).tobytes()
