"""Generated families of labeled datasets, for discovery.py.

A family draws its own size, spacing and number of groups. It returns its groups as a list of
arrays, or a whole `Case`. The label -1 marks background noise.
"""

import zlib
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist

FAMILIES = []
FULL_ANGLE = 2 * np.pi


class Case(NamedTuple):
    X: Any
    labels: np.ndarray
    measure: str = "euclidean"


def register_family(kind):
    return lambda generate: FAMILIES.append((kind, generate))


def generate_cases(
    draw_count: int, first_seed: int, kinds: list[str] | None = None
) -> Iterator[tuple[str, str, Case]]:
    """Yield (kind, name, case) for `draw_count` seeds of each family, with shuffled rows."""
    for kind, generate in FAMILIES:
        if kinds and kind not in kinds:
            continue
        # The name seeds the generator, so renaming a family changes its data.
        family_name = generate.__name__.removeprefix("make_")
        for seed in range(first_seed, first_seed + draw_count):
            rng = np.random.default_rng([seed, zlib.crc32(family_name.encode())])
            case = generate(rng)
            X, labels, measure = case if isinstance(case, Case) else stack_groups(case)
            order = rng.permutation(len(labels))
            X = X.iloc[order] if isinstance(X, pd.DataFrame) else X[order]
            yield kind, f"{family_name} {seed}", Case(X, labels[order], measure)


# Sampling helpers


def stack_groups(groups, measure="euclidean"):
    labels = np.repeat(np.arange(len(groups)), [len(group) for group in groups])
    return Case(np.vstack(groups), labels, measure)


def add_noise(rng, groups, noise_fraction):
    X, labels, _ = stack_groups(groups)
    low, high, noise_count = X.min(axis=0), X.max(axis=0), int(noise_fraction * len(X))
    noise = rng.uniform(
        low - (high - low) / 10, high + (high - low) / 10, (noise_count, X.shape[1])
    )
    return Case(np.vstack([X, noise]), np.append(labels, np.full(noise_count, -1)))


def draw_log_uniform(rng, low, high):
    """Return a log-uniform integer between `low` and `high`."""
    return round(np.exp(rng.uniform(np.log(low), np.log(high))))


def draw_centers(rng, radii, feature_count, spacing):
    """Return random centers, each pair at least `spacing` times its mean radius apart."""
    radii, accepted, extent = (
        np.asarray(radii, float),
        np.zeros((1, feature_count)),
        0.5 / feature_count**0.5,
    )
    while (accepted_count := len(accepted)) < len(radii):
        candidate = rng.uniform(-1, 1, (1, feature_count)) * extent * spacing * radii.min()
        if (
            cdist(candidate, accepted)[0]
            >= spacing * (radii[:accepted_count] + radii[accepted_count]) / 2
        ).all():
            accepted = np.vstack([accepted, candidate])
        else:
            extent *= 1.01
    return accepted


def draw_blobs(rng, sizes, feature_count, spacing, radii=None, draw_offsets=None):
    radii = np.ones(len(sizes)) if radii is None else radii
    draw_offsets = draw_offsets or (lambda row_count: rng.normal(size=(row_count, feature_count)))
    centers = draw_centers(rng, radii, feature_count, spacing)
    return [
        center + radius * draw_offsets(row_count)
        for center, radius, row_count in zip(centers, radii, sizes, strict=True)
    ]


def draw_equal_sizes(rng, group_count, low=40, high=300):
    return [max(draw_log_uniform(rng, low, high), -(-100 // group_count))] * group_count


def draw_rotation(rng, feature_count):
    return np.linalg.qr(rng.normal(size=(feature_count, feature_count)))[0]


def sample_sphere(rng, row_count, feature_count):
    values = rng.normal(size=(row_count, feature_count))
    return values / np.linalg.norm(values, axis=1, keepdims=True)


def sample_ball(rng, row_count, feature_count=2):
    return sample_sphere(rng, row_count, feature_count) * rng.random((row_count, 1)) ** (
        1 / feature_count
    )


def sample_arc(rng, row_count, radius, deviation, start=0.0, stop=FULL_ANGLE):
    angles = rng.uniform(start, stop, row_count)
    return rng.normal(radius * np.c_[np.cos(angles), np.sin(angles)], deviation)


def sample_polyline(rng, row_count, corners, deviation):
    """Return rows distributed uniformly along the polyline through `corners`."""
    corners = np.asarray(corners, float)
    ends = np.append(0, np.linalg.norm(np.diff(corners, axis=0), axis=1).cumsum())
    arc_lengths = rng.uniform(0, ends[-1], row_count)
    return rng.normal(
        np.column_stack([np.interp(arc_lengths, ends, c) for c in corners.T]), deviation
    )


def sample_box(rng, row_count, low, high):
    return rng.uniform(low, high, (row_count, len(low)))


def draw_categories(rng, labels, category_count, fidelity):
    """Return a column in which a row takes its group's category with probability `fidelity`."""
    modal_category = rng.permutation(max(category_count, labels.max() + 1))[labels] % category_count
    is_kept = rng.random(len(labels)) < fidelity
    codes = np.where(is_kept, modal_category, rng.integers(category_count, size=len(labels)))
    return np.array(list("abcdefgh"))[codes]


# Families


@register_family("round")
def make_round_groups(rng):
    return draw_blobs(
        rng,
        draw_equal_sizes(rng, rng.integers(2, 9), 20),
        draw_log_uniform(rng, 2, 10),
        rng.uniform(5, 9),
    )


@register_family("touching")
def make_touching_groups(rng):
    return draw_blobs(
        rng,
        draw_equal_sizes(rng, rng.integers(2, 7), 80, 400),
        draw_log_uniform(rng, 2, 6),
        rng.uniform(3.4, 4.6),
    )


@register_family("touching")
def make_bridged_discs(rng):
    row_count, step = draw_log_uniform(rng, 100, 300), rng.uniform(2.05, 2.6)
    discs = [
        sample_ball(rng, row_count) + np.array([step * j, 0]) for j in range(rng.integers(2, 5))
    ]
    X, labels, _ = stack_groups(discs)
    bridge = sample_polyline(rng, row_count // 10, [[0, 0], [step * (len(discs) - 1), 0]], 0.03)
    return Case(np.vstack([X, bridge]), np.append(labels, np.full(len(bridge), -1)))


@register_family("many")
def make_many_groups(rng):
    return draw_blobs(
        rng, draw_equal_sizes(rng, draw_log_uniform(rng, 12, 45), 35, 90), 2, rng.uniform(4, 7)
    )


@register_family("unequal")
def make_unequal_sizes(rng):
    sizes = [
        draw_log_uniform(rng, 300, 900),
        *(draw_log_uniform(rng, 20, 200) for _ in range(rng.integers(1, 6))),
    ]
    return draw_blobs(rng, sizes, draw_log_uniform(rng, 2, 8), rng.uniform(5.5, 9))


@register_family("unequal")
def make_unequal_densities(rng):
    group_count = rng.integers(2, 6)
    radii = rng.permutation(np.geomspace(1, rng.uniform(3, 8), group_count))
    return draw_blobs(
        rng,
        draw_equal_sizes(rng, group_count, 60),
        draw_log_uniform(rng, 2, 5),
        rng.uniform(4.5, 7),
        radii,
    )


@register_family("long")
def make_parallel_lines(rng):
    step, length = rng.uniform(5, 9), rng.uniform(4, 14)
    sizes = draw_equal_sizes(rng, rng.integers(2, 6), 100, 400)
    return [
        rng.normal([0, step * j], [length, 1], (row_count, 2)) for j, row_count in enumerate(sizes)
    ]


@register_family("long")
def make_ellipsoids(rng):
    feature_count = draw_log_uniform(rng, 2, 12)

    def draw_offsets(row_count):
        return (
            rng.normal(size=(row_count, feature_count))
            * np.geomspace(1, 0.2, feature_count)
            @ draw_rotation(rng, feature_count)
        )

    return draw_blobs(
        rng,
        draw_equal_sizes(rng, rng.integers(2, 8)),
        feature_count,
        rng.uniform(3.5, 6),
        draw_offsets=draw_offsets,
    )


@register_family("curved")
def make_moons(rng):
    row_count, deviation = draw_log_uniform(rng, 70, 500), rng.uniform(0.04, 0.12)
    second_row_count = round(row_count * rng.uniform(0.5, 1))
    return [
        sample_arc(rng, row_count, 1, deviation, 0, np.pi),
        [1, 0.5] - sample_arc(rng, second_row_count, 1, deviation, 0, np.pi),
    ]


@register_family("curved")
def make_spirals(rng):
    group_count, row_count, angles = (
        rng.integers(2, 4),
        draw_log_uniform(rng, 150, 500),
        np.linspace(2, 9, 80),
    )
    arms = [
        angles * np.exp(1j * (angles + FULL_ANGLE * j / group_count)) for j in range(group_count)
    ]
    deviation = rng.uniform(0.03, 0.1) * FULL_ANGLE / group_count
    return [sample_polyline(rng, row_count, np.c_[arm.real, arm.imag], deviation) for arm in arms]


@register_family("nested")
def make_rings(rng):
    row_count, deviation, growth = (
        draw_log_uniform(rng, 100, 300),
        rng.uniform(0.04, 0.13),
        rng.uniform(0.5, 1),
    )
    return [
        sample_arc(rng, int(row_count * j**growth), j, deviation)
        for j in range(1, rng.integers(3, 5))
    ]


@register_family("nested")
def make_core_in_shell(rng):
    row_count, feature_count = draw_log_uniform(rng, 100, 500), draw_log_uniform(rng, 2, 5)
    shell = sample_sphere(rng, row_count, feature_count) * rng.normal(
        rng.uniform(6, 12), 0.6, (row_count, 1)
    )
    return [rng.normal(size=(row_count, feature_count)), shell]


@register_family("noise")
def make_groups_in_noise(rng):
    groups = draw_blobs(
        rng,
        draw_equal_sizes(rng, rng.integers(2, 9), 60),
        draw_log_uniform(rng, 2, 6),
        rng.uniform(6, 11),
    )
    return add_noise(rng, groups, rng.uniform(0.05, 0.4))


@register_family("noise")
def make_shapes_in_noise(rng):
    row_count = draw_log_uniform(rng, 150, 450)
    shapes = [
        sample_arc(rng, 2 * row_count, 3, 0.2),
        sample_ball(rng, row_count),
        sample_box(rng, row_count, [4.5, -3], [5.5, 3]),
        sample_polyline(rng, 2 * row_count, [[-3, 4.5], [7, 4.5], [7, -3]], 0.2),
    ]
    return add_noise(rng, shapes, rng.uniform(0.03, 0.15))


@register_family("many features")
def make_wide_groups(rng):
    feature_count = draw_log_uniform(rng, 30, 500)
    spacing = rng.uniform(2.2, 4) * feature_count**0.25
    return draw_blobs(
        rng, draw_equal_sizes(rng, rng.integers(2, 10), 30, 150), feature_count, spacing
    )


@register_family("many features")
def make_wide_factors(rng):
    feature_count = draw_log_uniform(rng, 20, 300)

    def draw_offsets(row_count):
        factors = rng.normal(size=(row_count, 4)) @ sample_sphere(rng, 4, feature_count) * 3
        return factors + rng.normal(size=(row_count, feature_count))

    sizes = [draw_log_uniform(rng, 50, 250) for _ in range(rng.integers(2, 7))]
    return draw_blobs(rng, sizes, feature_count, rng.uniform(9, 15), draw_offsets=draw_offsets)


@register_family("other measures")
def make_mixed_frame(rng):
    X, labels, _ = stack_groups(
        draw_blobs(rng, draw_equal_sizes(rng, rng.integers(2, 6), 60), rng.integers(3, 8), 5)
    )
    frame, fidelity = pd.DataFrame(X).add_prefix("x"), rng.uniform(0.75, 0.97)
    for j in range(rng.integers(2, 6)):
        frame[f"c{j}"] = draw_categories(rng, labels, rng.integers(2, 6), fidelity)
    return Case(frame, labels, "gower")


@register_family("other measures")
def make_fingerprints(rng):
    flip_probability = rng.uniform(0.05, 0.2)
    sizes = [draw_log_uniform(rng, 35, 200) for _ in range(rng.integers(3, 9))]
    groups = [
        (rng.random(256) < 0.15) ^ (rng.random((row_count, 256)) < flip_probability)
        for row_count in sizes
    ]
    return stack_groups(groups, "tanimoto_similarity")


@register_family("round")
def make_rounded_groups(rng):
    groups = draw_blobs(
        rng,
        draw_equal_sizes(rng, rng.integers(2, 5), 80, 500),
        rng.integers(2, 4),
        rng.uniform(5, 8),
    )
    return [np.round(group * 1.2) for group in groups]


@register_family("touching")
def make_large_touching(rng):
    group_count = draw_log_uniform(rng, 2, 50)
    return draw_blobs(
        rng,
        [draw_log_uniform(rng, 3000, 5000) // group_count] * group_count,
        2,
        rng.uniform(3.3, 4.5),
    )


@register_family("curved")
def make_evenly_filled(rng):
    """Return shapes on a jittered grid, which is more regular than a uniform sample."""
    side = rng.integers(22, 40)
    grid = (np.array(list(np.ndindex(side, side))) + rng.normal(0, 0.25, (side**2, 2))) / side
    radius, gap = np.linalg.norm(grid - 0.5, axis=1), rng.uniform(1, 2.2) / side
    is_outer = (radius > 0.25 + gap) & (radius < 0.5)
    sides = [is_outer & (direction * (grid[:, 0] - 0.5) > gap / 2) for direction in (-1, 1)]
    return [grid[is_inside] for is_inside in (radius < 0.25, *sides)]


@register_family("one group")
def make_one_large(rng):
    row_count = draw_log_uniform(rng, 3000, 5000)
    shapes = [
        rng.normal(size=(row_count, 2)),
        rng.random((row_count, 2)),
        sample_arc(rng, row_count, 1, 0.02),
        sample_ball(rng, row_count, 3),
    ]
    return [shapes[rng.integers(4)]]


@register_family("one group")
def make_one_normal(rng):
    feature_count = draw_log_uniform(rng, 2, 200)
    scales = np.geomspace(1, rng.choice([1, 0.1]), feature_count)
    return [rng.normal(size=(draw_log_uniform(rng, 100, 2000), feature_count)) * scales]


@register_family("one group")
def make_one_box(rng):
    feature_count = draw_log_uniform(rng, 2, 10)
    return [
        rng.random((draw_log_uniform(rng, 100, 2000), feature_count))
        * np.geomspace(1, rng.uniform(0.05, 1), feature_count)
    ]


@register_family("one group")
def make_one_curve(rng):
    return [
        sample_arc(
            rng,
            draw_log_uniform(rng, 100, 1500),
            1,
            rng.uniform(0.01, 0.15),
            0,
            rng.choice([4, FULL_ANGLE]),
        )
    ]


@register_family("one group")
def make_one_skewed(rng):
    return [
        rng.lognormal(
            0, rng.uniform(0.4, 1), (draw_log_uniform(rng, 100, 2000), draw_log_uniform(rng, 2, 10))
        )
    ]


@register_family("round")
def make_heavy_tails(rng):
    feature_count, degrees_of_freedom = draw_log_uniform(rng, 2, 10), rng.uniform(3, 6)

    def draw_offsets(row_count):
        return rng.normal(size=(row_count, feature_count)) / np.sqrt(
            rng.chisquare(degrees_of_freedom, (row_count, 1)) / degrees_of_freedom
        )

    return draw_blobs(
        rng,
        draw_equal_sizes(rng, rng.integers(2, 9), 30),
        feature_count,
        rng.uniform(5.5, 9),
        draw_offsets=draw_offsets,
    )


@register_family("round")
def make_solid_balls(rng):
    feature_count, sizes = (
        draw_log_uniform(rng, 2, 5),
        draw_equal_sizes(rng, rng.integers(2, 9), 25),
    )
    return draw_blobs(
        rng,
        sizes,
        feature_count,
        rng.uniform(2.2, 3.5),
        draw_offsets=lambda row_count: sample_ball(rng, row_count, feature_count),
    )


@register_family("touching")
def make_skewed_groups(rng):
    feature_count, sizes = (
        draw_log_uniform(rng, 2, 6),
        draw_equal_sizes(rng, rng.integers(2, 7), 80, 400),
    )

    def draw_offsets(row_count):
        return (rng.gamma(4, 0.5, (row_count, feature_count)) - 2) @ draw_rotation(
            rng, feature_count
        )

    return draw_blobs(rng, sizes, feature_count, rng.uniform(3.6, 5), draw_offsets=draw_offsets)


@register_family("touching")
def make_diamonds(rng):
    sizes, step = draw_equal_sizes(rng, rng.integers(2, 5), 100, 400), rng.uniform(1.9, 2.1)
    rotation = np.array([[1, 1], [-1, 1]]) / 2
    return [
        sample_box(rng, row_count, [-1, -1], [1, 1]) @ rotation + [step * j, 0]
        for j, row_count in enumerate(sizes)
    ]


@register_family("touching")
def make_ball_in_cup(rng):
    row_count = draw_log_uniform(rng, 100, 400)
    cup = sample_arc(rng, row_count, rng.uniform(1.9, 2.3), 0.25, np.pi + 0.3, FULL_ANGLE - 0.3)
    return [sample_ball(rng, row_count) * [1, 1.2], cup]


@register_family("many")
def make_lattice(rng):
    side, row_count, step = rng.integers(3, 8), draw_log_uniform(rng, 40, 90), rng.uniform(4.2, 7)
    return [
        rng.normal(step * np.array(position), 1, (row_count, 2))
        for position in np.ndindex(side, side)
    ]


@register_family("many")
def make_many_in_space(rng):
    sizes = [draw_log_uniform(rng, 25, 100) for _ in range(draw_log_uniform(rng, 12, 50))]
    return draw_blobs(rng, sizes, draw_log_uniform(rng, 3, 16), rng.uniform(5.5, 9))


@register_family("unequal")
def make_small_clusters_around_large(rng):
    group_count, radius = rng.integers(2, 7), rng.uniform(4.5, 7)
    centers = radius * np.exp(1j * FULL_ANGLE * np.arange(group_count) / group_count)
    small = [rng.normal([p.real, p.imag], 0.3, (draw_log_uniform(rng, 20, 70), 2)) for p in centers]
    return [rng.normal(size=(draw_log_uniform(rng, 300, 1500), 2)), *small]


@register_family("unequal")
def make_unequal_boxes(rng):
    groups, left = [], 0.0
    for _ in range(rng.integers(2, 6)):
        side = rng.uniform(1, 3)
        groups.append(
            sample_box(
                rng, draw_log_uniform(rng, 80, 500), [left, 0], [left + side, rng.uniform(1, 3)]
            )
        )
        left += side + rng.uniform(0.4, 1)
    return groups


@register_family("long")
def make_rods(rng):
    row_count, deviation = draw_log_uniform(rng, 80, 300), rng.uniform(0.05, 0.15)
    ends = [
        [[j, *(side * direction)] for side in (-3, 3)]
        for j, direction in enumerate(sample_sphere(rng, rng.integers(2, 7), 2))
    ]
    return [sample_polyline(rng, row_count, pair, deviation) for pair in ends]


@register_family("curved")
def make_zigzags(rng):
    row_count, step, deviation = (
        draw_log_uniform(rng, 150, 400),
        rng.uniform(1.3, 2),
        rng.uniform(0.04, 0.12),
    )
    corners = np.c_[1.5 * np.arange(6), np.arange(6) % 2]
    return [
        sample_polyline(rng, row_count, corners + np.array([0, step * j]), deviation)
        for j in range(rng.integers(2, 5))
    ]


@register_family("curved")
def make_chain_links(rng):
    row_count, deviation, links = draw_log_uniform(rng, 100, 500), rng.uniform(0.04, 0.12), []
    for j in range(rng.integers(2, 5)):
        ring = np.c_[
            sample_arc(rng, row_count, 1, deviation) + np.array([1.3 * j, 0]),
            rng.normal(0, deviation, row_count),
        ]
        links.append(ring[:, [0, 2, 1]] if j % 2 else ring)
    return links


@register_family("nested")
def make_face(rng):
    row_count, deviation = draw_log_uniform(rng, 50, 200), rng.uniform(0.08, 0.2)
    eyes = [rng.normal([x, 1.5], 0.35, (row_count, 2)) for x in (-1.6, 1.6)]
    return [
        sample_arc(rng, 5 * row_count, 5, deviation),
        sample_arc(rng, 2 * row_count, 2.8, deviation, 3.8, 5.6),
        *eyes,
    ]


@register_family("nested")
def make_frames(rng):
    row_count, deviation = draw_log_uniform(rng, 120, 300), rng.uniform(0.04, 0.12)
    square = np.array([[1, 1], [1, -1], [-1, -1], [-1, 1], [1, 1]])
    outer = [
        sample_polyline(rng, row_count * j, square * (j + 0.5), deviation)
        for j in range(1, rng.integers(2, 4))
    ]
    return [sample_box(rng, row_count, [-0.6, -0.6], [0.6, 0.6]), *outer]


@register_family("noise")
def make_waves_in_noise(rng):
    row_count, xs = draw_log_uniform(rng, 250, 600), np.linspace(0, 10, 60)
    waves = [
        sample_polyline(rng, row_count, np.c_[xs, np.sin(xs) + 2.5 * j], 0.15)
        for j in range(rng.integers(2, 5))
    ]
    return add_noise(rng, waves, rng.uniform(0.03, 0.2))


@register_family("noise")
def make_far_outliers(rng):
    feature_count, sizes = (
        draw_log_uniform(rng, 2, 20),
        draw_equal_sizes(rng, rng.integers(2, 7), 50),
    )
    X, labels, _ = stack_groups(draw_blobs(rng, sizes, feature_count, rng.uniform(6, 9)))
    outliers = rng.standard_cauchy((len(X) // 15, feature_count)) * 6
    return Case(np.vstack([X, outliers]), np.append(labels, np.full(len(outliers), -1)))


@register_family("many features")
def make_few_telling_features(rng):
    X, labels, _ = stack_groups(
        draw_blobs(rng, draw_equal_sizes(rng, rng.integers(2, 7), 50, 200), 5, rng.uniform(7, 11))
    )
    return Case(np.c_[X, rng.normal(size=(len(X), draw_log_uniform(rng, 30, 300)))], labels)


@register_family("many features")
def make_bent_sheets(rng):
    feature_count, groups = draw_log_uniform(rng, 20, 300), []
    for _ in range(rng.integers(2, 8)):
        latent = rng.random((draw_log_uniform(rng, 60, 250), 2))
        sheet = np.sin(
            latent @ rng.normal(0, 2, (2, feature_count))
            + rng.uniform(0, FULL_ANGLE, feature_count)
        )
        groups.append(rng.normal(sheet, 0.4))
    return groups


@register_family("other measures")
def make_survey(rng):
    sizes = [draw_log_uniform(rng, 60, 300) for _ in range(rng.integers(2, 6))]
    X, labels, _ = stack_groups(draw_blobs(rng, sizes, 8, rng.uniform(5, 7)))
    frame = pd.DataFrame(np.c_[np.exp(X[:, :3] / 4), (X[:, 3:] / 1.5).round()]).add_prefix("x")
    for j in range(rng.integers(1, 4)):
        frame[f"c{j}"] = draw_categories(rng, labels, rng.integers(3, 6), rng.uniform(0.85, 1))
    is_missing = (rng.random(frame.shape) < 0.04) & (np.arange(frame.shape[1]) > 0)
    return Case(frame.mask(is_missing), labels, "gower")


@register_family("other measures")
def make_topics(rng):
    common, topic_weight, groups = rng.dirichlet(np.ones(300)), rng.uniform(0.25, 0.6), []
    for _ in range(rng.integers(2, 9)):
        words = topic_weight * rng.dirichlet(np.full(300, 0.1)) + (1 - topic_weight) * common
        groups.append(rng.multinomial(rng.integers(40, 200, draw_log_uniform(rng, 50, 200)), words))
    return stack_groups(groups, "cosine_similarity")


@register_family("one group")
def make_one_heavy_tail(rng):
    row_count = draw_log_uniform(rng, 100, 2000)
    return [
        rng.normal(size=(row_count, draw_log_uniform(rng, 2, 50)))
        / np.sqrt(rng.chisquare(3, (row_count, 1)))
    ]


@register_family("one group")
def make_one_letter(rng):
    letters = [
        [[0, 1], [0, 0], [1, 0]],
        [[0, 1], [1, 1], [0, 0], [1, 0]],
        [[0, 1], [0, 0], [1, 0], [1, 1]],
        [[0, 0], [0.5, 1], [1, 0], [0, 0]],
    ]
    return [
        sample_polyline(
            rng, draw_log_uniform(rng, 100, 1500), letters[rng.integers(4)], rng.uniform(0.01, 0.08)
        )
    ]


@register_family("one group")
def make_one_surface(rng):
    return [sample_sphere(rng, draw_log_uniform(rng, 100, 2000), draw_log_uniform(rng, 3, 20))]


@register_family("one group")
def make_one_simplex(rng):
    return [
        rng.dirichlet(
            np.full(draw_log_uniform(rng, 3, 100), rng.uniform(1, 3)),
            draw_log_uniform(rng, 100, 2000),
        )
    ]


@register_family("overlapping")
def make_overlapping_groups(rng):
    sizes = draw_equal_sizes(rng, draw_log_uniform(rng, 2, 20), 100, 250)
    return draw_blobs(rng, sizes, 2, rng.uniform(2.8, 3.8))


@register_family("overlapping")
def make_overlapping_ellipsoids(rng):
    feature_count, group_count = draw_log_uniform(rng, 2, 8), draw_log_uniform(rng, 2, 10)

    def draw_offsets(row_count):
        scales = np.geomspace(1, rng.uniform(0.3, 1), feature_count)
        offsets = rng.normal(size=(row_count, feature_count)) * scales
        return offsets @ draw_rotation(rng, feature_count)

    sizes = [draw_log_uniform(rng, 60, 400) for _ in range(group_count)]
    radii = rng.uniform(1, 2, group_count)
    return draw_blobs(rng, sizes, feature_count, rng.uniform(2.5, 3.5), radii, draw_offsets)


@register_family("overlapping")
def make_overlapping_in_space(rng):
    sizes = [draw_log_uniform(rng, 60, 400) for _ in range(rng.integers(2, 7))]
    return draw_blobs(rng, sizes, draw_log_uniform(rng, 4, 40), rng.uniform(3, 4.5))


@register_family("nested")
def make_dense_core(rng):
    """Return a disc inside a ring of lower density, with a narrow gap or none."""
    row_count, inner_radius = draw_log_uniform(rng, 100, 1500), rng.uniform(1, 1.3)
    radii = np.sqrt(rng.uniform(inner_radius**2, rng.uniform(2.5, 4) ** 2, (row_count, 1)))
    core = sample_ball(rng, round(row_count * rng.uniform(0.7, 2)))
    return [core, radii * sample_sphere(rng, row_count, 2)]


@register_family("noise")
def make_groups_in_dense_noise(rng):
    sizes = [draw_log_uniform(rng, 50, 250) for _ in range(rng.integers(3, 9))]
    groups = draw_blobs(rng, sizes, 2, rng.uniform(5, 9), rng.uniform(1, 2, len(sizes)))
    return add_noise(rng, groups, rng.uniform(0.3, 0.8))


@register_family("curved")
def make_thin_curves(rng):
    row_count, deviation = draw_log_uniform(rng, 100, 800), rng.uniform(0.005, 0.04)
    radii = np.arange(1, rng.integers(3, 6))
    return [sample_arc(rng, row_count, radius, deviation, 0, 5) for radius in radii]


@register_family("other measures")
def make_unrelated_categories(rng):
    sizes = draw_equal_sizes(rng, rng.integers(2, 5), 80, 700)
    X, labels, _ = stack_groups(draw_blobs(rng, sizes, rng.integers(2, 6), rng.uniform(5, 8)))
    frame = pd.DataFrame(X).add_prefix("x")
    for j in range(rng.integers(1, 5)):
        frame[f"c{j}"] = draw_categories(rng, labels, rng.integers(2, 5), 0)
    return Case(frame, labels, "gower")


@register_family("other measures")
def make_binary_answers(rng):
    row_count, question_count = draw_log_uniform(rng, 100, 3000), draw_log_uniform(rng, 6, 30)
    labels = (rng.random(row_count) < rng.uniform(0.3, 0.5)).astype(int)
    is_flipped = rng.random((row_count, question_count)) < rng.uniform(0.05, 0.2)
    return Case((labels[:, None] == 1) ^ is_flipped, labels, "hamming")


@register_family("one group")
def make_one_correlated(rng):
    """Return a normal or lognormal group whose standardized features share a few factors."""
    row_count, feature_count = draw_log_uniform(rng, 100, 2000), draw_log_uniform(rng, 3, 40)
    factor_count = rng.integers(1, 4)
    X = rng.normal(size=(row_count, factor_count)) @ rng.normal(size=(factor_count, feature_count))
    X += rng.uniform(0.3, 1) * rng.normal(size=X.shape)
    X = np.exp(X / X.std(axis=0) * rng.uniform(0.01, 0.7))
    return [X / X.std(axis=0)]


@register_family("one group")
def make_one_mixed_frame(rng):
    row_count = draw_log_uniform(rng, 100, 3000)
    frame = pd.DataFrame(rng.normal(size=(row_count, rng.integers(1, 5)))).add_prefix("x")
    for j in range(rng.integers(1, 5)):
        frame[f"c{j}"] = draw_categories(rng, np.zeros(row_count, int), rng.integers(2, 6), 0.3)
    return Case(frame, np.zeros(row_count, int), "gower")


@register_family("one group")
def make_one_few_valued(rng):
    row_count, feature_count = draw_log_uniform(rng, 100, 3000), draw_log_uniform(rng, 2, 12)
    X = rng.normal(size=(row_count, feature_count)) + rng.normal(0, 0.5, (row_count, 1))
    steps = rng.choice([0.001, 0.5, 1, 2], feature_count)
    return [(X / steps).round() * steps]
