"""torcheval, which does not import by itself on a torch without TorchScript.

It marks some of its functions with `torch.jit.script`. Here they run as they are written.
"""

from unittest.mock import patch

import torch

with patch.object(torch.jit, "script", lambda function: function, create=True):
    from torcheval import metrics
    from torcheval.metrics import functional

__all__ = ["functional", "metrics"]
