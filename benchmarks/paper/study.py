"""Where the data are, and the files that make every experiment resumable."""

import io
import json
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch
from torch import nn

import sgmarl
from baselines.fitting import Budget
from sgmarl.files.atomic import write_atomically


class NotRun(Exception):
    """A result is missing, and this run was not asked to make it."""


@dataclass(frozen=True)
class Study:
    """Each method does its work only if its result is not yet in `work`.

    Attributes:
        only: Shell patterns of the results that may be made.
    """

    data: Path
    work: Path
    budget: Budget
    only: Sequence[str] = ("*",)

    def _file(self, name: str, suffix: str, content: Callable[[], bytes]) -> Path:
        path = self.work / f"{name}{suffix}"
        if not path.exists():
            if not any(fnmatch(name, pattern) for pattern in self.only):
                raise NotRun(name)
            print(f"Making {name}", flush=True)
            write_atomically(path, content())
        return path

    def arrays(self, name: str, compute: Callable[[], dict[str, Any]]) -> dict[str, np.ndarray]:
        def content() -> bytes:
            buffer = io.BytesIO()
            np.savez(buffer, **compute())
            return buffer.getvalue()

        return dict(np.load(self._file(name, ".npz", content)))

    def record(self, name: str, compute: Callable[[], Any]) -> Any:
        return json.loads(self._file(name, ".json", lambda: json.dumps(compute()).encode()).read_bytes())

    def trained(self, name: str, train: Callable[[Path], int]) -> Path:
        """A file of weights. `train` writes it and returns its steps, which `NAME.run.json` keeps with the time."""
        path = self.work / f"{name}.safetensors"

        def run() -> dict[str, Any]:
            started, steps, threads = time.monotonic(), train(path), torch.get_num_threads()
            cores = f"{threads} core{'s' * (threads > 1)}"
            machine = torch.cuda.get_device_name() if self.budget.device == "cuda" else cores
            return {"steps": steps, "minutes": (time.monotonic() - started) / 60, "machine": machine}

        self.record(f"{name}.run", run)
        return path

    def model(self, name: str, folder: Callable[[], Path], **options: Any) -> sgmarl.Model:
        """What `sgmarl train` makes of a folder. A run that was stopped goes on from its checkpoint."""

        def train(path: Path) -> int:
            budget = {"steps": self.budget.steps} if self.budget.steps else {"minutes": self.budget.minutes}
            settings = budget | {"device": self.budget.device, "progress": show, "overwrite": True} | options
            resume = path.with_name(f"{path.name}.checkpoint").exists()
            return sgmarl.train(folder(), path, resume=resume, **settings).provenance["steps"]

        return sgmarl.load_model(self.trained(name, train), self.budget.device)

    def baseline(self, name: str, network: nn.Module, learn: Callable[[], int]) -> None:
        """Give the network its trained weights."""

        def train(path: Path) -> int:
            steps = learn()
            weights = {key: value.cpu().contiguous().clone() for key, value in network.state_dict().items()}
            write_atomically(path, safetensors.torch.save(weights))
            return steps

        network.load_state_dict(safetensors.torch.load_file(self.trained(name, train)))
        network.cpu().eval()


def show(progress: Any) -> None:
    if round(progress.seconds) % 30 == 0:
        print(progress, flush=True)
