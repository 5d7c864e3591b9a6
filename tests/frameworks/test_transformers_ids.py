"""Intervals through `Trainer`: a sequence is one sample, unless a column of ids says otherwise."""

import pytest
import torch
from frameworks.test_transformers import MODES, TEMPLATES, collate, samples_for, trainer_for

import classtally as ct
from classtally.integrations.transformers import compute_metrics
from classtally.report.sampling import spread_of


def accuracy(task, mode, folder, intervals=True, has_ids=False, **options):
    template = ct.Multiclass(TEMPLATES[task].classes, score_type="logit", intervals=intervals)
    settings = {"label_names": ["labels", "ids"]} if has_ids else {}
    samples = [each | {"ids": at // 4} for at, each in enumerate(samples_for(task))]
    options |= {"compute_metrics": compute_metrics(template), "eval_dataset": samples}
    trainer = trainer_for(task, mode, folder, settings=settings, **options)
    if has_ids:
        trainer.data_collator = lambda some: (
            collate(some) | {"ids": torch.tensor([each["ids"] for each in some])}
        )
    trainer.evaluate()
    return trainer.compute_metrics.tally.compute().accuracy()


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("task", ["sequence", "token"])
def test_a_column_of_ids(tmp_path, task, mode):
    by_id, by_sequence = (accuracy(task, mode, tmp_path, has_ids=each) for each in (True, False))
    assert by_id == by_sequence == accuracy(task, mode, tmp_path, False, has_ids=True)
    assert [spread_of(each).deviations.size for each in (by_id, by_sequence)] == [6, 23]


@pytest.mark.parametrize("mode", MODES)
def test_hard_predictions_of_tokens_are_not_independent(tmp_path, mode):
    argmax = {"preprocess_logits_for_metrics": lambda logits, _: logits.argmax(-1)}
    for has_ids in False, True:
        hard = accuracy("token", mode, tmp_path, has_ids=has_ids, **argmax)
        soft = accuracy("token", mode, tmp_path, has_ids=has_ids)
        assert hard.interval() == pytest.approx(soft.interval())
    with pytest.raises(ct.UnavailableError, match="extra axes"):
        accuracy("token", mode, tmp_path, False, **argmax).interval()
