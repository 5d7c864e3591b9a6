import runpy

from support.running_examples import EXAMPLES, run_example

import classtally as ct


def test_worker_processes_give_the_report_of_one_process(tmp_path):
    example = runpy.run_path(str(EXAMPLES / "futures.py"))
    whole = ct.Binary(score_type="logit")
    for shard in range(example["SHARDS"]):
        whole.update(*example["read_shard"](shard))
    assert run_example("futures.py", tmp_path) == f"{whole.compute()}\n400000 rows\n"
