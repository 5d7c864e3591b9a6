"""Lightning's names, from `lightning` or, where only that is installed, `pytorch_lightning`."""

from importlib.util import find_spec
from typing import TYPE_CHECKING

from classtally.extras import needs

with needs("lightning"):
    if TYPE_CHECKING or find_spec("lightning") or not find_spec("pytorch_lightning"):
        from lightning.pytorch import Callback, LightningModule, Trainer
        from lightning.pytorch.utilities import CombinedLoader, rank_zero_warn
    else:
        from pytorch_lightning import Callback, LightningModule, Trainer
        from pytorch_lightning.utilities import CombinedLoader, rank_zero_warn

__all__ = ["Callback", "CombinedLoader", "LightningModule", "Trainer", "rank_zero_warn"]
