import math
import runpy

import pytest
from support.running import EXAMPLES, run_example

import classtally as ct


@pytest.mark.slow
def test_worker_processes_give_the_report_of_one_process(tmp_path):
    example = runpy.run_path(str(EXAMPLES / "futures.py"))
    whole = ct.Binary(score_type="logit")
    for shard in range(example["SHARDS"]):
        whole.update(*example["read_shard"](shard))
    assert run_example("futures.py", tmp_path) == f"{whole.compute()}\n400000 rows\n"


@pytest.mark.slow
def test_the_comparison_of_saved_tallies_is_paired(tmp_path):
    printed = run_example("compare_models.py", tmp_path)
    assert "\nPaired: " in printed
    assert printed.endswith("the new model is better.\n")


@pytest.mark.slow
def test_the_demo_reports_on_every_digit(tmp_path):
    example = runpy.run_path(str(EXAMPLES / "digits.py"))
    rows = math.ceil(0.7 * len(example["imbalanced_digits"]()[1]))
    printed = run_example("digits.py", tmp_path)
    assert printed.startswith(f"Multiclass: {rows} rows, 10 classes")
    assert all(f"\n{name} " in printed for name in example["NAMES"])
