"""Place landmarks on a head CT from gridded pictures: python place.py SCAN POINTS.json COMMAND [+ COMMAND ...]

All coordinates typed and shown are in the working frame, in mm: x to the patient's left, y to the back, z up. It starts
at the scan's centre. `align` turns it into the Frankfort position. POINTS.json keeps the points in the scan's LPS.

  surface VIEW [X Y Z SIZE [DEPTH]]  Bone from front, back, left, right, above or below. DEPTH cuts away what is
                                     more than DEPTH mm nearer than (X, Y, Z).
  slices X Y Z [SIZE]                Three planes through a point.
  stack AXIS X Y Z SIZE GAP          Six slices across x, y or z, GAP mm apart, around a point.
  pick LABEL VIEW X Y Z [DEPTH]      Set a point on the first bone on VIEW's ray through (X, Y, Z). DEPTH as above.
  set LABEL X Y Z | drop LABEL       Set or remove a point.
  check LABEL ...                    Three planes and the bone surface for up to four points.
  align | list                       `align` needs both Po and both Or.
"""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MultipleLocator
from scipy import ndimage

from sgmarl.files.images import read_image

BONE = 250
VIEWS = {"right": (0, 1), "left": (0, -1), "front": (1, 1), "back": (1, -1), "below": (2, 1), "above": (2, -1)}
NAMES = ("x (left +)", "y (back +)", "z (up +)")


class Bench:
    def __init__(self, scan: Path, file: Path) -> None:
        self.image, self.file = read_image(scan), file
        centre = self.image.to_world((self.image.size - 1) / 2)
        state = json.loads(file.read_text()) if file.exists() else {"axes": np.eye(3), "origin": centre, "points": {}}
        self.axes, self.origin = np.array(state["axes"]), np.array(state["origin"])
        self.lps = {label: np.array(point) for label, point in state["points"].items()}

    @property
    def points(self) -> dict[str, np.ndarray]:
        return {label: (point - self.origin) @ self.axes for label, point in self.lps.items()}

    def save(self) -> None:
        rows = ",\n".join(f'  "{label}": {point.round(1).tolist()}' for label, point in sorted(self.lps.items()))
        frame = f'"axes": {self.axes.round(6).tolist()},\n "origin": {self.origin.round(2).tolist()}'
        self.file.write_text(f'{{{frame},\n "points": {{\n{rows}\n }}\n}}\n')

    def block(self, start: np.ndarray, step: np.ndarray, shape: np.ndarray) -> np.ndarray:
        """HU on an (x, y, z) grid of the working frame, NaN outside the scan."""
        matrix = np.linalg.inv(self.image.axes) @ self.axes * step
        offset = self.image.to_index(self.origin + self.axes @ start)
        return ndimage.affine_transform(self.image.voxels.T, matrix, offset, tuple(shape), np.float32, 1, cval=np.nan)

    def draw(
        self, panel: Axes, picture: np.ndarray, axis: int, centre: np.ndarray, size: float, **style: float
    ) -> None:
        u, v = (other for other in range(3) if other != axis)
        extent = (centre[u] - size / 2, centre[u] + size / 2, centre[v] - size / 2, centre[v] + size / 2)
        panel.set_facecolor("navy")
        panel.imshow(picture.T, "gray", origin="lower", extent=extent, interpolation="bilinear", **style)
        for ruler in (panel.xaxis, panel.yaxis):
            ruler.set_major_locator(MultipleLocator(5 if size <= 60 else 10 if size <= 150 else 20))
        panel.grid(color="cyan", alpha=0.25, linewidth=0.5)
        panel.tick_params(labelsize=8)
        panel.set(xlabel=NAMES[u], ylabel=NAMES[v], xlim=extent[:2], ylim=extent[2:])

    def mark(self, panel: Axes, axis: int, chosen: dict[str, np.ndarray]) -> None:
        for label, point in chosen.items():
            panel.plot(*np.delete(point, axis), "r+", markersize=10)
            panel.annotate(
                label, np.delete(point, axis), xytext=(5, 5), textcoords="offset points", color="yellow", size=9
            )

    def plane(self, panel: Axes, axis: int, centre: np.ndarray, size: float) -> None:
        across = np.arange(3) != axis
        picture = self.block(centre - across * size / 2, np.full(3, size / 300), 1 + across * 300).squeeze()
        self.draw(panel, picture, axis, centre, size, vmin=-700, vmax=1400)
        panel.set_title(f"{'xyz'[axis]} = {centre[axis]:.1f}", size=10)
        self.mark(panel, axis, {label: p for label, p in self.points.items() if abs(p[axis] - centre[axis]) < 2})

    def depths(self, view: str, centre: np.ndarray, size: float, count: int, depth: float) -> np.ndarray:
        """Coordinate along the view of the first bone on each ray, NaN where there is none."""
        axis, sign = VIEWS[view]
        start, step, shape = centre - size / 2, np.full(3, size / max(count - 1, 1)), np.full(3, count)
        start[axis], step[axis] = centre[axis] - sign * depth, sign * 0.8
        shape[axis] = (depth + min(depth + 40, 100)) / 0.8
        rays = np.nan_to_num(np.moveaxis(self.block(start, step, shape), axis, -1), nan=-1000)
        first = (rays > BONE).argmax(-1)[..., None]
        after, before = (np.take_along_axis(rays, np.maximum(first - back, 0), -1)[..., 0] for back in (0, 1))
        index = np.maximum(first[..., 0] - (after - BONE) / np.maximum(after - before, 1e-3), 0)
        return np.where(after > BONE, start[axis] + step[axis] * index, np.nan)

    def bone(self, panel: Axes, view: str, centre: np.ndarray, size: float, depth: float, count: int) -> None:
        axis, sign = VIEWS[view]
        away = sign * (self.depths(view, centre, size, count, depth) - centre[axis])
        du, dv = np.gradient(ndimage.gaussian_filter(np.nan_to_num(away, nan=200), 0.6), size / count)
        light = (1 + 0.25 * du + 0.4 * dv) / np.sqrt(1 + du**2 + dv**2)
        fog = np.clip(1 - (away - np.nanmin([*away.flat, 999])) / (1.3 * size), 0.3, 1)
        self.draw(panel, (0.15 + light.clip(0)) * fog, axis, centre, size, vmin=0, vmax=1.25)
        panel.set_title(f"bone from the {view}", size=10)
        shown = {}
        for label, point in self.points.items():
            u, v = np.round((np.delete(point - centre, axis) / size + 0.5) * (count - 1)).astype(int).clip(0, count - 1)
            if not sign * (point - centre)[axis] > away[u, v] + 10 and sign * (point - centre)[axis] > -depth:
                shown[label] = point
        self.mark(panel, axis, shown)

    def put(self, label: str, point: np.ndarray) -> None:
        self.lps[label] = self.origin + self.axes @ point
        self.report(label)

    def report(self, label: str) -> None:
        point = self.points[label]
        near = self.block(point - 6, np.full(3, 0.4), np.full(3, 31))
        other = np.argwhere(((near > BONE) != (near[15, 15, 15] > BONE)) & np.isfinite(near))
        gap = f"{0.4 * np.linalg.norm(other - 15, axis=1).min() - 0.2:.1f} mm" if len(other) else "over 6 mm"
        print(f"{label:6} {point.round(1).tolist()}  {near[15, 15, 15]:.0f} HU, {gap} from the bone's surface")

    def align(self) -> None:
        ears, eyes = (np.array([self.lps[f"{name}_L"], self.lps[f"{name}_R"]]) for name in ("Po", "Or"))
        left, back = ears[0] - ears[1], ears.mean(0) - eyes.mean(0)
        axes = np.stack([left, np.cross(np.cross(left, back), left), np.cross(left, back)], 1)
        self.axes, self.origin = axes / np.linalg.norm(axes, axis=0), ears.mean(0)

    def run(self, command: str, *words: str) -> None:
        figure = Figure(layout="constrained")
        numbers = np.array([float(word) for word in words if word[-1].isdigit()])
        if command == "surface":
            figure.set_size_inches(11, 11)
            centre, (size, depth) = numbers[:3], (*numbers[3:], 150)[:2] if len(numbers) else (270, 150)
            self.bone(figure.subplots(), words[0], centre if len(centre) else np.zeros(3), size, depth, 260)
        elif command == "slices":
            figure.set_size_inches(18, 6.3)
            for axis, panel in enumerate(figure.subplots(1, 3)):
                self.plane(panel, axis, numbers[:3], (*numbers[3:], 60)[0])
        elif command == "stack":
            figure.set_size_inches(16, 11)
            axis = "xyz".index(words[0])
            for index, panel in enumerate(figure.subplots(2, 3).flat):
                self.plane(panel, axis, numbers[:3] + np.eye(3)[axis] * (index - 2.5) * numbers[4], numbers[3])
        elif command == "check":
            figure.set_size_inches(15, 3.8 * len(words))
            for label, row in zip(words, figure.subplots(len(words), 4, squeeze=False), strict=True):
                point = self.points[label]
                for axis in range(3):
                    self.plane(row[axis], axis, point, 40)
                side = {"L": "left", "R": "right"}.get(label[-1], "front")
                view = (
                    "front" if label[:2] in ("Or", "So", "Fm") else "below" if label in ("Ba", "Opi", "PNS") else side
                )
                self.bone(row[3], {"V": "above", "Op": "back", "S": "above"}.get(label, view), point, 50, 8, 80)
                self.report(label)
        elif command == "pick":
            point = numbers[:3].copy()
            point[VIEWS[words[1]][0]] = self.depths(words[1], point, 0, 1, (*numbers[3:], 150)[0]).item()
            self.put(words[0], point) if np.isfinite(point).all() else print(f"{words[0]}: the ray meets no bone")
        elif command == "set":
            self.put(words[0], numbers)
        elif command == "drop":
            del self.lps[words[0]]
        elif command in ("align", "list"):
            if command == "align":
                self.align()
            for label in self.lps:
                self.report(label)
        else:
            sys.exit(__doc__)
        self.save()
        if figure.axes:
            with tempfile.NamedTemporaryFile(suffix=".png", delete=False) as picture:
                figure.savefig(picture, dpi=95)
            print(command, *words, "->", picture.name)


if __name__ == "__main__":
    if len(sys.argv) < 4:
        sys.exit(__doc__)
    bench = Bench(Path(sys.argv[1]), Path(sys.argv[2]))
    for line in " ".join(sys.argv[3:]).split(" + "):
        bench.run(*line.split())
