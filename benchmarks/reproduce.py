"""Run the paper's experiments, and write their tables and figures into docs/paper.md.

It can be stopped at any time: the same command goes on from the results and checkpoints in --work.
"""

import argparse
import logging
import re
from pathlib import Path

from baselines.fitting import Budget
from paper.figures import FIGURES
from paper.study import Study
from paper.tables import TABLES

ROOT = Path(__file__).parents[1]


def write_page(study: Study, page: Path) -> None:
    """Replace what stands between `<!-- NAME -->` and `<!-- end -->` with the table or the figure of that name."""
    blocks = {name: make(study) for name, make in TABLES.items()}
    for name, draw in FIGURES.items():
        figure, blocks[name] = draw(study), "Not run."
        if figure.axes[0].lines:
            figure.axes[0].legend()
            figure.savefig(page.with_name(f"{name}.png"))
            blocks[name] = f"![{name.replace('-', ' ').capitalize()}]({name}.png)"
    pattern = re.compile(rf"(<!-- ({'|'.join(blocks)}) -->).*?(<!-- end -->)", re.DOTALL)
    text = pattern.sub(lambda match: f"{match[1]}\n\n{blocks[match[2]]}\n\n{match[3]}", page.read_text("utf-8"))
    page.write_text(text, "utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, metavar="DATA", help="holds cephalograms, cardiac_mri and mouse_skull_ct")
    parser.add_argument("--work", type=Path, default=ROOT / "runs", help="models and results. Default: runs")
    parser.add_argument("--page", type=Path, default=ROOT / "docs" / "paper.md")
    parser.add_argument("--only", nargs="*", default=["*"], metavar="PATTERN", help="make only the results so named")
    parser.add_argument("--minutes", type=float, default=Budget.minutes, help="for each training but the hour")
    parser.add_argument("--steps", type=int, help="in place of --minutes")
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    options = parser.parse_args()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("sgmarl").setLevel(logging.INFO)
    budget = Budget(options.minutes, options.steps, options.device)
    write_page(Study(options.data, options.work, budget, options.only), options.page)


if __name__ == "__main__":
    main()
