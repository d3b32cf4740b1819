"""Each kernel of the event front end against a slow, obvious version."""

import itertools

import numpy as np
import pytest
from helpers import random_events
from scipy import ndimage

from eventface.core.events import as_events, join, select
from eventface.events import decay, denoise, features, regions
from eventface.events.counts import TILE, Counts
from eventface.events.denoise import HEAT_PER_EVENT, TICK_US, Denoiser
from eventface.events.patches import patches
from eventface.events.resample import cut_strip, triangle_taps
from eventface.events.surface import Surface


def plain_counts(events, size, support_us, hot):
    counts, last = np.zeros((2, size[1], size[0]), int), {}
    for t, x, y, on in zip(*(column.tolist() for column in events), strict=True):
        if not (0 <= x < size[0] and 0 <= y < size[1]) or (x, y) in hot:
            continue
        around = set(itertools.product((x - 1, x, x + 1), (y - 1, y, y + 1))) - {(x, y)}
        ages = (t // TICK_US - last.get((p, on), -np.inf) for p in around)
        counts[int(on), y, x] += min(ages) <= support_us // TICK_US
        last[(x, y), on] = t // TICK_US
    return counts


def tile_sums(image):
    return image.reshape(len(image) // TILE, TILE, -1, TILE).sum((1, 3))


@pytest.mark.parametrize("start_us", [0, 2**32 - 102_400, 1_700_000_000_000_000])
def test_counting_matches_plain_version(rng, start_us):
    size = (37, 21)
    events = random_events(rng, 3000, (size[0] + 4, size[1] + 4), 900_000, start_us)
    events = events._replace(x=events.x - 2, y=events.y - 2)
    denoiser, counts = Denoiser(size), Counts(size)
    denoiser.start_clock(start_us)
    denoiser.heat[5 + 1, 9 + 1] = 1
    assert counts.add(events, 0, (start_us, start_us + 10**6), denoiser) == 3000

    expected = plain_counts(events, size, denoiser.support_us, {(9, 5)})
    assert 500 < expected.sum() < 2000
    np.testing.assert_array_equal(counts.matrices()[:, :21, :37], expected)
    np.testing.assert_array_equal(counts.touched, tile_sums(counts.matrices().sum(0)) > 0)
    inside = (events.x >= 0) & (events.x < 37) & (events.y >= 0) & (events.y < 21)
    assert counts.outside == (~inside).sum()


def test_without_a_denoiser_every_event_on_the_sensor_counts(rng):
    events, counts = random_events(rng, 5000, (44, 20), 1000), Counts((40, 16))
    stop = counts.add(events, 700, (0, 900), None)
    assert stop == np.searchsorted(events.t_us, 900)
    _, x, y, on = select(events, slice(700, stop))
    expected = np.histogramdd((on, y, x), [np.arange(side + 1) - 0.5 for side in (2, 16, 40)])[0]
    np.testing.assert_array_equal(counts.matrices(), expected)
    assert counts.outside == stop - 700 - expected.sum() > 0


@pytest.mark.parametrize("window_us", [20_000, 1_000_000])
@pytest.mark.parametrize("gap_us", [2**16 * TICK_US, 2**17 * TICK_US, 2**14 * TICK_US])
def test_old_support_stays_stale_when_the_packed_clock_wraps(window_us, gap_us):
    t_us = [0, gap_us, gap_us + 1]
    surface = Surface((16, 16), window_us)
    events = as_events((t_us, [4, 5, 6], [4] * 3, [1] * 3))
    assert sum(surface.activity.sum() for _ in surface.play([events])) == 1


def test_counts_saturate_instead_of_wrapping():
    count = 140_000
    events = as_events(
        (np.zeros(count, int), np.arange(count) % 2, np.zeros(count), np.ones(count))
    )
    counts, denoiser = Counts((8, 8)), Denoiser((8, 8))
    counts.add(events, 0, (0, 1), denoiser)
    assert counts.matrices()[1, 0, :2].tolist() == [65535, 65535]


def test_windows_are_half_open_on_a_fixed_grid():
    surface = Surface((16, 16), 1000)
    events = as_events(([2500, 2999, 3000, 3000, 6100], [1, 2, 3, 4, 9], [1] * 5, [1] * 5))
    seen = [(end, int(surface.activity.sum())) for end in surface.play([events])]
    # The first event has no neighbour before it, and the last has none at all.
    assert seen == [(3000, 1), (4000, 2), (5000, 0), (6000, 0), (7000, 0)]


@pytest.mark.parametrize("leap_us", [3_600_000_000, -50_000_000, 2**61])
def test_a_leap_of_the_clock_is_jumped_and_reported(leap_us):
    surface = Surface((16, 16), 1000)
    t_us = [10**8, 10**8 + leap_us]
    ends = list(surface.play([as_events((t_us, [1, 1], [1, 1], [1, 1]))]))
    assert ends == [t // 1000 * 1000 + 1000 for t in t_us]
    assert surface.faults() == [f"the clock jumped to {t_us[1]} us"]


def test_hot_pixels_match_plain_version(rng):
    heat = np.pad(rng.poisson(1.0, (32, 48)).astype(np.float32), 1)
    heat[4, 4] = heat[1, 48] = heat[20, 20] = heat[20, 21] = 60
    heat[10:13, 30] = heat[11, 31] = heat[10, 31] = heat[12, 31] = 60  # an edge, not a fault
    packed = (heat * HEAT_PER_EVENT).astype(np.uint32)
    pixels, hot = denoise._hot_pixels(packed), np.zeros(heat.shape, bool)
    hot[*(pixels + 1).T] = True
    means = denoise._block_means(packed, pixels).reshape(2, 3)
    third_busiest = ndimage.rank_filter(heat, -3, size=3)
    expected = (heat >= denoise.HOT_EVENTS) & (heat >= denoise.HOT_RATIO * third_busiest)
    assert expected.sum() == 4
    np.testing.assert_array_equal(hot, expected)
    cool = (heat * ~hot)[1:-1, 1:-1]
    np.testing.assert_allclose(means, cool.reshape(2, 16, 3, 16).mean((1, 3)), rtol=1e-5)


@pytest.mark.parametrize("noise_hz", [0.1, 1.0, 5.0])
def test_noise_is_measured_and_mostly_removed(rng, noise_hz):
    size = (160, 128)
    noise = random_events(rng, int(noise_hz * 2 * size[0] * size[1]), size, 2_000_000)
    hot = random_events(rng, 1000, (1, 1), 2_000_000)
    events = join([noise, hot._replace(x=hot.x + 50, y=hot.y + 60)])
    surface = Surface(size, 20_000)
    ordered = select(events, np.argsort(events.t_us))
    passed = sum(surface.activity.sum() for _ in surface.play([ordered]))
    assert surface.denoiser.noise_hz == pytest.approx(noise_hz, rel=0.3)
    assert passed < 0.3 * len(noise.t_us)
    assert [60, 50] in surface.denoiser.hot_pixels.tolist()
    assert not surface.planes[60, 50].any()


def test_memory_matches_plain_version_at_every_level(rng):
    shape, seconds, noise = (32, 40), 0.06, 0.01
    fading, counts = decay.empty_surface(4, 5), Counts(shape[::-1])
    expected, (tiles, nearby) = np.zeros((*shape, 4)), np.empty((2, 4, 5), np.float32)
    for silent in (0, 2, 2, 0, 2, 1):
        counts.tiles[:] = rng.poisson(0.4, counts.tiles.shape)
        counts.tiles[:, 5 - silent :] = 0
        counts.tiles[0, 0, 1, 3, 3] = 40
        counts.touched[:] = counts.tiles.any((2, 3, 4))
        net = np.diff(counts.matrices().astype(int), axis=0)[0]
        decay.measure_activity(counts.tiles, counts.touched, tiles)
        np.testing.assert_array_equal(tiles, tile_sums(abs(net)))
        around = ndimage.generic_filter(
            tiles / TILE**2, np.nanmean, 3, mode="constant", cval=np.nan
        )
        activity = np.kron(np.maximum(around - noise, 0), np.ones((TILE, TILE)))[..., None]
        fade = decay.FADE_PER_EVENT * activity + decay.FADE_PER_SECOND * seconds
        added = np.stack([net, abs(net), net, abs(net)], axis=2) / (1 + fade / 2)
        expected = np.clip(expected * np.exp(-fade) + added, -decay.CLIP, decay.CLIP)
        regions.activity_nearby(tiles, noise, nearby)
        decay.accumulate(fading, counts.tiles, counts.touched, nearby, seconds)
        assert not counts.tiles.any()
    for level, planes in enumerate(fading.levels):
        side = 2**level
        means = expected.reshape(32 // side, side, 40 // side, side, 4).mean((1, 3))
        assert abs(planes[:, : 40 // side] - means).max() > 0.1
        decay.apply_decay(planes, fading.pending[level], (0, 4), (0, 5))
        np.testing.assert_allclose(planes[:, : 40 // side], means, atol=1e-3)


def surface_of(planes):
    """With these planes' signs as its only events."""
    fading, counts = decay.empty_surface(6, 8), Counts((64, 48))
    by_tile = planes[..., 0].reshape(6, 8, 8, 8).swapaxes(1, 2)
    counts.tiles[:], counts.touched[:] = np.stack([by_tile < 0, by_tile > 0], 2), True
    decay.accumulate(fading, counts.tiles, counts.touched, np.zeros((6, 8), np.float32), 0.0)
    return fading


@pytest.mark.parametrize("size", [20.0, 60.0, 120.0])
def test_a_patch_is_the_same_from_any_level_and_however_late_it_fades(planes, size):
    fading, place = (
        surface_of(ndimage.gaussian_filter(planes, (3, 3, 0))),
        np.array([[30, 25, size]]),
    )
    faded = fading.levels[0] * np.exp(-decay.FADE_PER_SECOND * np.float32(0.4))
    fading.pending[:, decay.SECONDS] = 0.4
    picture = decay.picture(fading, 64, 48).astype(int)
    assert abs(picture - decay.picture(decay.still(faded), 64, 48)).max() <= 1
    expected = patches(decay.still(faded), place, 32, 0.5)
    error = patches(fading, place, 32, 0.5) - expected
    assert error.std() < 0.1 * expected.std()


def plain_resample(planes, left, top, step, blur, shape):
    def weights(origin, count, limit):
        pixels = np.arange(-200, limit + 200)
        centres = origin + (np.arange(count) + 0.5) * step - 0.5
        triangle = np.maximum(max(step * blur, 1) - abs(pixels - centres[:, None]), 0)
        return (triangle / triangle.sum(1, keepdims=True))[:, 200:-200]

    rows, columns = weights(top, shape[0], len(planes)), weights(left, shape[1], planes.shape[1])
    return np.einsum("ay,yxp,bx->abp", rows, planes, columns, optimize=True)


@pytest.fixture
def planes(rng):
    values = rng.normal(size=(48, 64, 4)).astype(np.float32)
    values[..., 1::2] = abs(values[..., 1::2])
    return values


def test_resampling_matches_plain_version_on_and_off_the_sensor(rng, planes):
    for _ in range(40):
        left, top, step = *rng.uniform(-70, 80, 2), rng.uniform(0.4, 5)
        strip, radius = np.empty((17, 4, 16), np.float32), max(1.5 * step, 1)
        down = triangle_taps(top + step / 2, step, radius, 16, 48)
        cut_strip(planes, down, triangle_taps(left + step / 2, step, radius, 17, 64), strip)
        expected = plain_resample(planes, left, top, step, 1.5, (16, 17))
        np.testing.assert_allclose(strip.transpose(2, 0, 1), expected, atol=1e-5)


@pytest.mark.parametrize("rows", [15, 45])
def test_cell_features_match_plain_version(planes, rows):
    columns, cell = 11, features.CELL
    first_y = -4.0 if rows == 15 else -45.0  # The second straddles two strips.
    shape = (rows * cell + 2, columns * cell + 2)
    samples = plain_resample(planes, 2 - 1.5, first_y - 1.5, 1.5, features.CELL_BLUR, shape)

    def at(dy, dx, plane=decay.SIGNED):
        return np.roll(samples[..., plane], (-dy, -dx), (0, 1))[1:-1, 1:-1]

    def both_signs(image):
        return [image.clip(0), (-image).clip(0)]

    channels = [
        *both_signs(at(0, 0)),
        at(0, 0, decay.UNSIGNED),
        abs(at(0, 0, decay.RECENT_SIGNED)),
    ]
    channels += [abs(at(dy, dx) - at(-dy, -dx)) for dy, dx in ((0, 1), (1, 0), (1, 1), (1, -1))]
    for dy, dx in ((0, 1), (1, 0)):
        channels += both_signs(2 * at(0, 0) - at(dy, dx) - at(-dy, -dx))
    cells = np.reshape(channels, (-1, rows, cell, columns, cell)).mean((2, 4))
    level = ndimage.uniform_filter(cells[:3].sum(0), 5, mode="constant")
    expected = np.sqrt(cells / (level + features.NORMALISING_FLOOR))
    actual = features.cell_features(decay.still(planes), 2.0, first_y, 4.5, rows, columns)
    np.testing.assert_allclose(features.as_floats(actual)[:, :rows], expected, atol=2e-3)


def test_patches_match_plain_version(planes):
    samples = plain_resample(planes, 30 - 32, 20 - 32, 2.0, 1.0, (32, 32))
    compressed = samples / np.sqrt(abs(samples) + 0.05)
    expected = compressed / (np.sqrt((compressed**2).mean()) + 0.1)
    actual = patches(decay.still(planes), np.array([[30.0, 20, 32]]), 32, 0.5)
    np.testing.assert_allclose(actual[0], expected, atol=1e-4)


def test_region_sums_match_plain_version(rng):
    tiles = rng.integers(9, size=(7, 9)).astype(np.float32)
    np.testing.assert_array_equal(
        regions.summed_area(tiles > 4)[1:, 1:], (tiles > 4).cumsum(0).cumsum(1)
    )
    expected = tiles[0:3, 1:4].mean() / TILE**2
    assert regions.events_per_pixel(tiles, 9.0, -5.0, 20.0, 25.0) == pytest.approx(expected)


def test_a_slow_trickle_turns_a_tile_active_once():
    change, trickle = np.zeros((2, 2), np.float32), np.array([[1, 0], [0, 0]], np.float32)
    active = []
    for _ in range(8):
        regions.gather_change(change, trickle, 0.1, 0.0)
        active.append(regions.take_active_tiles(change, 0.0).size)
    assert active == [0] * 6 + [1, 0]
