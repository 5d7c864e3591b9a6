from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from classtally import kernels
from classtally import settings as tally_settings
from classtally.inputs import grouping
from classtally.metrics import areas, jackknife
from classtally.report import groups
from classtally.state import budget, calibration, grid, histograms, replicates, state
from classtally.tallies import buffer

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

SMALL_LIMITS = {
    tally_settings: {
        "AUTO_EXACT_SCORES": 300,
        "AUTO_MIN_BINS": 16,
        "AUTO_TOTAL_BINS": 64,
        "AUTO_WINDOW_BINS": 64,
    },
    buffer: {
        "FEWEST_WAITING_SCORES": 96,
        "MOST_WAITING_SCORES": 400,
        "MOST_WAITING_BATCHES": 5,
    },
    state: {
        "PIECE_SCORES": 200,
        "PIECE_ROWS": 4,
        "_PIECE_ROWS_OF_REPLICATES": 16,
        "_PIECE_COUNTED": 50,
        "_PIECES_AT_ONCE": 2,
    },
    histograms: {"_MIN_WAITING": 64, "_WAITING_PER_BIN": 2, "_MOST_PIECES": 4},
    budget: {"SCORES_PER_BIN": 2},
    groups: {"_CELLS_AT_ONCE": 8},
    replicates: {
        "MOST_REPLICATES": 16,
        "FEWEST_REPLICATES": 4,
        "_SCORES_BY_REPLICATES": 2000,
        "_MOST_BINS": 4,
        "_FEWEST_BINS": 3,
        "_MOST_PIECES": 3,
        "_FIRST_ROWS": 8,
    },
    jackknife: {"_VALUES_AT_ONCE": 100},
    calibration: {"_DENSE_CELLS": 8000},
    grouping: {"_BLOCK_ROWS": 30},
    grid: {"_STRETCH": 24},
    areas: {"_PIECE": 16},
    kernels: {"_WORK_PER_THREAD": 128, "_WORK_PER_ITEM": 8},
}


@pytest.fixture
def small_limits(monkeypatch):
    """Shrink every buffer and switch, so that a few hundred rows go through all of them."""
    for module, limits in SMALL_LIMITS.items():
        for name, value in limits.items():
            monkeypatch.setattr(module, name, value)


@pytest.fixture
def published():
    """The folder of real predictions with published values, which lies beside the checkout."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the published data sets are absent")
    return folder
