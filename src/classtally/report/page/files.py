"""Where the page's own files are."""

import importlib.util
from pathlib import Path

from classtally.extras import needs

ASSETS = Path(__file__).with_name("assets")


def plotly_script(extra: str) -> Path:
    """Only its script is needed, so the package is found but not imported."""
    with needs(extra):
        spec = importlib.util.find_spec("plotly")
        if spec is None or spec.origin is None:
            raise ModuleNotFoundError(name="plotly")
    return Path(spec.origin).with_name("package_data") / "plotly.min.js"
