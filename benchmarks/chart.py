"""Draw docs/speed.png from the table of races in docs/performance.md."""

import re
from pathlib import Path

import matplotlib.pyplot as plt

DOCS = Path(__file__).resolve().parents[1] / "docs"
ROW = r"^\| `\w+` \| ([^|]+) \| [^|]+ \| ([\d.]+) \| ([\d.]+) \|$"


def main() -> None:
    rows = re.findall(ROW, (DOCS / "performance.md").read_text(), re.MULTILINE)[::-1]
    jobs, means, worsts = zip(*((job, float(mean), float(worst)) for job, mean, worst in rows), strict=True)
    figure, axes = plt.subplots(figsize=(8, 0.8 + 0.22 * len(rows)), layout="constrained")
    axes.barh(jobs, [mean - 1 for mean in means], left=1, color="#e8833a", label="Geometric mean")
    axes.plot(worsts, jobs, "|", color="black", markersize=10, markeredgewidth=2, label="Worst case")
    axes.axvline(1, color="gray", linewidth=1)
    axes.set(xscale="log", xlabel="Times as fast as the peer", ylim=(-0.7, len(rows) - 0.3))
    axes.set_xticks(ticks := [0.5, 1, 2, 5, 10, 20, 50], map(str, ticks))
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, loc="upper right")
    figure.savefig(DOCS / "speed.png", dpi=100)


if __name__ == "__main__":
    main()
