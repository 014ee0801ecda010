"""The packages that the engine needs and Slicer does not ship."""

from importlib import invalidate_caches
from importlib.util import find_spec

from slicer.i18n import tr as _

from sgmarl.errors import SGMaRLError


def require_engine(cardiac_training: bool = False) -> None:
    """Say how to install whatever is missing."""
    invalidate_caches()
    advice = {
        "torch": _("PyTorch is not installed. Add the PyTorch extension, and install it in the PyTorch Utils module."),
        "safetensors": _(
            'safetensors is not installed. In the Python console, run: slicer.util.pip_install("safetensors")'
        ),
    }
    if cardiac_training:
        advice["contourpy"] = _(
            'contourpy is not installed. In the Python console, run: slicer.util.pip_install("contourpy")'
        )
    missing = [text for package, text in advice.items() if find_spec(package) is None]
    if missing:
        raise SGMaRLError("\n".join(missing))
