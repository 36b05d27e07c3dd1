"""Draws sets.png, which shows what each `how` measures. Run it from anywhere."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from PIL import Image

import proxim as px

C = np.array([[0.4, 1], [0.7, 1.7], [1.1, 1.3], [1.3, 2.3], [2.2, 2.5], [3.3, 2.4], [4.2, 1.6]])
B = np.array([[2.4, 4.1], [3.5, 4.7], [4.6, 3.9]])
POINT = np.array([3.4, 4.4])
BLUE, ORANGE, RED = "#1f77b4", "#e69f00", "#c0392b"
ANGLES = np.linspace(0, 2 * np.pi, 200)
CIRCLE = np.column_stack([np.cos(ANGLES), np.sin(ANGLES)])


def compute_point_geometry(how):
    """Return the endpoints of the distance `how` from POINT, and the outline of a fitted shape."""
    if how in ("min", "max"):
        distances = px.pairwise([POINT], C)[0]
        return [C[distances.argmin() if how == "min" else distances.argmax()]], None
    if how == "average":
        return C, None
    if how == "hyperplane":
        plane = px.Hyperplane.fit(C)
        projection = POINT - (plane.normal @ POINT + plane.offset) * plane.normal
        return [projection], projection + np.outer([-9, 9], plane.normal[::-1] * [1, -1])
    if how == "hypersphere":
        sphere = px.Hypersphere.fit(C)
        outward = (POINT - sphere.center) / np.linalg.norm(POINT - sphere.center)
        return [sphere.center + sphere.radius * outward], sphere.center + sphere.radius * CIRCLE
    if how == "mahalanobis":
        shape = px.Ellipsoid.fit(C)
        return [shape.center], shape.center + CIRCLE @ np.linalg.cholesky(shape.covariance).T
    return [px.center(C, how=how).point], None


def compute_set_segments(how):
    """Return the pairs of points that determine the distance `how` between B and C."""
    if how == "ward":
        return [(B.mean(axis=0), C.mean(axis=0))]
    segments = [
        (point, others[index])
        for points, others in ((B, C), (C, B))
        for point, index in zip(points, px.nearest(points, others).indices[:, 0], strict=True)
    ]
    return (
        segments
        if how == "chamfer"
        else [max(segments, key=lambda segment: px.Euclidean()(*segment))]
    )


def draw_panel(axes, title, others, segments, outline=None):
    if outline is not None:
        axes.plot(*outline.T, color=BLUE, linewidth=1, linestyle="--")
    for segment in segments:
        axes.plot(*np.transpose(segment), color=RED, linewidth=2 if len(segments) == 1 else 1)
    axes.scatter(*C.T, color=BLUE, s=22, zorder=3)
    axes.scatter(*np.transpose(others), color=ORANGE, s=30, marker="s", zorder=3)
    axes.set(xlim=(-0.2, 5.2), ylim=(0.4, 5.1), xticks=[], yticks=[], aspect="equal")
    axes.set_title(title, fontsize=10)


figure, grid = plt.subplots(3, 4, figsize=(8, 5.9), dpi=100, layout="constrained")
panels = iter(grid.flat)
for how in ("min", "max", "average", "centroid", "medoid", "median_center", "hyperplane",
            "hypersphere", "mahalanobis"):  # fmt: skip
    endpoints, outline = compute_point_geometry(how)
    title = f"{how}: {px.point_to_set([POINT], C, how=how)[0]:.2f}"
    draw_panel(next(panels), title, [POINT], [(POINT, end) for end in endpoints], outline)
for how in ("ward", "hausdorff", "chamfer"):
    draw_panel(
        next(panels), f"{how}: {px.set_to_set(B, C, how=how):.2f}", B, compute_set_segments(how)
    )

figure.canvas.draw()
image = Image.fromarray(np.asarray(figure.canvas.buffer_rgba())).convert("RGB")
image.quantize(64, Image.Quantize.FASTOCTREE).save(
    Path(__file__).with_suffix(".png"), optimize=True
)
