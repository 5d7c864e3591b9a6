import pytest

import classtally as ct


@pytest.fixture
def dashboard(tmp_path):
    """It serves `tmp_path`."""
    with ct.serve(tmp_path, port=0) as running:
        yield running
