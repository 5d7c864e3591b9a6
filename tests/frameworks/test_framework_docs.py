import pytest
from support.running import FRAMEWORK_PAGES, check_page


@pytest.mark.parametrize("page", FRAMEWORK_PAGES)
def test_the_code_runs(page, tmp_path):
    check_page(page, tmp_path)
