from functools import partial

import numpy as np
import pytest
import torch
import transformers as hf
from frameworks.ranks import on_ranks
from frameworks.samples import CHOSEN, filled
from support.devices import LAZY, Traffic, on
from support.running import run_example
from torch.nn.utils.rnn import pad_sequence

import classtally as ct
from classtally.integrations.transformers import compute_metrics

VOCABULARY = 11
TEMPLATES = {
    "sequence": ct.Multiclass(3, score_type="logit"),
    "binary": ct.Binary(score_type="logit"),
    "multilabel": ct.Multilabel(3, score_type="logit"),
    "token": ct.Multiclass(["O", "B", "I"], score_type="logit"),
    "causal": ct.Multiclass(VOCABULARY, score_type="logit", calibration=True),
}
MODES = {
    "at the end": {},
    "each batch": {"batch_eval_metrics": True},
    "listed batches": {"eval_do_concat_batches": False},
}
CASES = [(task, mode) for task in TEMPLATES for mode in MODES]


def model_for(task, **options):
    torch.manual_seed(0)
    sizes = {"vocab_size": VOCABULARY, "initializer_range": 0.5, **options}
    if task == "causal":
        ends = {"bos_token_id": 0, "eos_token_id": 0}
        return hf.GPT2LMHeadModel(hf.GPT2Config(n_embd=8, n_layer=1, n_head=2, **sizes, **ends))
    config = hf.BertConfig(
        hidden_size=8,
        num_hidden_layers=1,
        num_attention_heads=2,
        intermediate_size=8,
        num_labels=len(TEMPLATES[task].classes),
        **sizes,
    )
    kind = hf.BertForTokenClassification if task == "token" else hf.BertForSequenceClassification
    return kind(config)


def samples_for(task):
    """23 of unequal length, which neither the batches nor the ranks divide."""
    generator = torch.Generator().manual_seed(1)
    samples = []
    for index in range(23):
        tokens = torch.randint(1, VOCABULARY, (3 + index % 7,), generator=generator)
        labels = {
            "sequence": tokens[0] % 3,
            "binary": tokens[0] % 2,
            "multilabel": (tokens[:3] % 2).float(),
            "token": torch.where(tokens == 1, -100, tokens % 3),
            "causal": tokens,
        }[task]
        samples.append({"input_ids": tokens, "labels": labels})
    return samples


def collate(samples):
    tokens = pad_sequence([sample["input_ids"] for sample in samples], batch_first=True)
    labels = [sample["labels"] for sample in samples]
    join = partial(pad_sequence, batch_first=True, padding_value=-100)
    return {
        "input_ids": tokens,
        "attention_mask": (tokens > 0).long(),
        "labels": join(labels) if labels[0].ndim else torch.stack(labels),
    }


def one_by_one(task):
    """The tally of a plain loop, with no batches, padding or Trainer."""
    tally, model = TEMPLATES[task].empty_like(), model_for(task).eval()
    for sample in samples_for(task):
        labels, logits = sample["labels"], model(sample["input_ids"][None]).logits
        if task == "causal":
            tally.update(labels[1:], logits[0, :-1])
        elif task == "token":
            tally.update(labels[labels >= 0], logits[0, labels >= 0])
        else:
            tally.update(labels[None], logits)
    return tally


def trainer_for(task, mode, folder, model=None, settings=None, **options):
    arguments = hf.Seq2SeqTrainingArguments(
        folder,
        per_device_eval_batch_size=5,
        use_cpu=True,
        report_to="none",
        disable_tqdm=True,
        **MODES[mode] | (settings or {}),
    )
    model = model or model_for(task)
    metrics = compute_metrics(TEMPLATES[task], shift=task == "causal" or None)
    return (hf.Seq2SeqTrainer if model.config.is_encoder_decoder else hf.Trainer)(
        model,
        arguments,
        data_collator=collate,
        **{"compute_metrics": metrics, "eval_dataset": samples_for(task)} | options,
    )


def evaluated(trainer):
    return trainer.evaluate(), trainer.compute_metrics.tally


def assert_as_one_by_one(task, metrics, tally):
    whole = one_by_one(task)
    assert tally.count == whole.count
    wanted = {f"eval_{key}": value for key, value in whole.compute().to_dict().items()}
    # Padding moves the logits by a rounding, which can reorder the tied ones of equal prefixes.
    tolerance = 2e-3 if task == "causal" else 1e-6
    assert {key: metrics[key] for key in wanted} == pytest.approx(wanted, abs=tolerance)
    assert np.array_equal(tally.compute().confusion_matrix(), whole.compute().confusion_matrix())


@pytest.mark.parametrize(("task", "mode"), CASES)
def test_one_rank_twice(tmp_path, task, mode):
    trainer = trainer_for(task, mode, tmp_path)
    trainer.evaluate()
    assert_as_one_by_one(task, *evaluated(trainer))


def trained(folder, watched, settings=None, **options):
    """For two steps, with an evaluation and a checkpoint after each."""
    steps = {"eval_strategy": "steps", "eval_steps": 1, "save_steps": 1, "max_steps": 2}
    trainer = trainer_for(
        "sequence",
        "each batch",
        folder,
        settings=steps
        | {"metric_for_best_model": watched, "learning_rate": 0.1}
        | (settings or {}),
        compute_metrics=compute_metrics(TEMPLATES["sequence"], metrics=CHOSEN),
        train_dataset=samples_for("sequence"),
        **options,
    )
    trainer.train()
    return trainer


def test_the_best_checkpoint_by_a_users_metric(tmp_path):
    trainer = trained(tmp_path, "fdr/macro", {"greater_is_better": False})
    logs = [log for log in trainer.state.log_history if "eval_fdr/macro" in log]
    wanted = trainer.compute_metrics.tally.compute().to_dict(metrics=CHOSEN)
    assert {key: logs[-1][f"eval_{key}"] for key in wanted} == wanted
    assert "eval_accuracy" not in logs[-1]
    values = [log["eval_fdr/macro"] for log in logs]
    assert trainer.state.best_metric == min(values) < max(values)


@pytest.mark.parametrize(
    ("watched", "settings", "remedy"),
    [
        ("fdr/macro", {}, "greater_is_better=False"),
        ("eval_best_f1", {"greater_is_better": False}, "greater_is_better=True"),
        ("npv/macro", {"lr_scheduler_type": "reduce_lr_on_plateau"}, '{"mode": "max"}'),
    ],
)
def test_seeking_the_worst_value_is_refused(tmp_path, watched, settings, remedy):
    with pytest.raises(ct.InputError, match=f"{remedy}$"):
        trained(tmp_path, watched, settings)
    assert not list(tmp_path.glob("checkpoint*"))


def test_the_direction_is_checked_for_one_of_several_data_sets(tmp_path):
    sets = dict.fromkeys(["home", "far_away"], samples_for("sequence"))
    with pytest.raises(ct.InputError, match="greater_is_better=False"):
        trained(tmp_path, "far_away_fdr/macro", eval_dataset=sets)


def test_a_wrong_key_is_refused_at_once():
    with pytest.raises(ct.InputError, match="no metric 'auc'"):
        compute_metrics(TEMPLATES["binary"], metrics=["auc"])


def reducing_trainer(mode, folder):
    tally = ct.Multiclass(VOCABULARY, score_type="logit", bins="off", top_k=5, calibration=True)
    metrics = compute_metrics(tally, shift=True)
    options = {"compute_metrics": metrics, "preprocess_logits_for_metrics": metrics.reduce_logits}
    return trainer_for("causal", mode, folder, **options)


def assert_as_whole_logits(metrics, tally):
    whole, model = tally.empty_like(), model_for("causal").eval()
    for sample in samples_for("causal"):
        whole.update(sample["labels"][1:], model(sample["input_ids"][None]).logits[0, :-1])
    assert tally.count == whole.count
    assert tally.compute().top_k_accuracy(5) == whole.compute().top_k_accuracy(5)
    wanted = {f"eval_{key}": value for key, value in whole.compute().to_dict().items()}
    assert "eval_log_loss" in wanted
    assert {key: metrics[key] for key in wanted} == pytest.approx(wanted, rel=1e-5)


@pytest.mark.parametrize("mode", MODES)
def test_logits_reduced_before_they_are_gathered(tmp_path, mode, ranks):
    assert_as_whole_logits(*evaluated(reducing_trainer(mode, tmp_path)))
    for seen in ranks:
        assert_as_whole_logits(*seen[mode])


def test_batches_on_a_device_add_no_wait():
    labels, logits = torch.tensor([[1, 2, -100]]), torch.randn(1, 3, VOCABULARY)
    metrics = compute_metrics(TEMPLATES["causal"], shift=True)
    expected = metrics(hf.EvalPrediction(logits, labels))
    prediction = hf.EvalPrediction(on(LAZY, logits), on(LAZY, labels))
    with Traffic() as traffic:
        metrics(prediction, compute_result=False)
    assert traffic.waits == []
    assert metrics(prediction)["log_loss"] == pytest.approx(expected["log_loss"])
    assert metrics.tally.count == 2


def two_ranks(rank, folder):
    trainers = {case: trainer_for(*case, folder) for case in CASES}
    assert {trainer.args.world_size for trainer in trainers.values()} == {2}
    trainers |= {mode: reducing_trainer(mode, folder) for mode in MODES}
    return {case: evaluated(trainer) for case, trainer in trainers.items()}


@pytest.fixture(scope="module")
def ranks(tmp_path_factory):
    return on_ranks(2, two_ranks, tmp_path_factory.mktemp("ranks"))


@pytest.mark.parametrize(("task", "mode"), CASES)
def test_two_ranks(ranks, task, mode):
    for seen in ranks:
        assert_as_one_by_one(task, *seen[task, mode])


def test_shifted_log_loss_is_the_language_models_own(tmp_path):
    loss = model_for("causal").eval()(**collate(samples_for("causal"))).loss.item()
    metrics = trainer_for("causal", "each batch", tmp_path).evaluate()
    assert metrics["eval_log_loss"] == pytest.approx(loss, rel=1e-5)


@pytest.mark.parametrize("mode", MODES)
def test_outputs_beside_the_logits_are_passed_over(tmp_path, mode):
    model = model_for("token", output_hidden_states=True)
    assert_as_one_by_one("token", *evaluated(trainer_for("token", mode, tmp_path, model)))


@pytest.mark.parametrize("mode", MODES)
def test_hard_predictions_from_preprocessing(tmp_path, mode):
    options = {"preprocess_logits_for_metrics": lambda logits, labels: logits.argmax(-1)}
    metrics, _ = evaluated(trainer_for("causal", mode, tmp_path, **options))
    assert metrics["eval_accuracy"] == one_by_one("causal").compute().accuracy().value
    assert "eval_roc_auc/macro" not in metrics


@pytest.mark.parametrize(
    "settings", [{}, {"dataloader_num_workers": 1, "dataloader_persistent_workers": True}], ids=str
)
def test_an_interrupted_evaluation_leaves_nothing_behind(tmp_path, settings):
    class Interrupter(hf.TrainerCallback):
        steps = 0

        def on_prediction_step(self, *arguments, **named):
            self.steps += 1
            if self.steps == 3:
                raise KeyboardInterrupt

    trainer = trainer_for(
        "sequence", "each batch", tmp_path, None, settings, callbacks=[Interrupter()]
    )
    with pytest.raises(KeyboardInterrupt):
        trainer.evaluate()
    assert_as_one_by_one("sequence", *evaluated(trainer))


def test_batches_out_of_order_are_refused_only_if_one_is_short(tmp_path):
    settings = {"dataloader_num_workers": 2, "dataloader_in_order": False}
    trainer = trainer_for("sequence", "at the end", tmp_path, settings=settings)
    with pytest.raises(ct.InputError, match="dataloader_in_order=False"):
        trainer.evaluate()
    trainer.evaluate(samples_for("sequence")[:20])
    assert trainer.compute_metrics.tally.count == 20


def translator(mode, folder, metrics, generate=False):
    sizes = {"d_model": 8, "d_kv": 4, "d_ff": 8, "num_layers": 1, "num_heads": 2}
    config = hf.T5Config(vocab_size=VOCABULARY, decoder_start_token_id=0, **sizes)
    model, settings = hf.T5ForConditionalGeneration(config), {"predict_with_generate": generate}
    return trainer_for("causal", mode, folder, model, settings, compute_metrics=metrics)


@pytest.mark.parametrize("mode", MODES)
def test_generated_tokens_are_refused(tmp_path, mode):
    trainer = translator(mode, tmp_path, compute_metrics(TEMPLATES["causal"]), generate=True)
    with pytest.raises(ct.InputError, match="set predict_with_generate=False"):
        trainer.evaluate()


def test_classes_read_from_generated_tokens_are_counted(tmp_path):
    metrics = compute_metrics(TEMPLATES["causal"])

    def first_tokens(given):
        return metrics(hf.EvalPrediction(given.predictions[:, 1], given.label_ids[:, 0]))

    trainer = translator("at the end", tmp_path, first_tokens, generate=True)
    tokens, labels, logged = trainer.predict(samples_for("causal"))
    assert logged["test_accuracy"] == pytest.approx(np.mean(tokens[:, 1] == labels[:, 0]))


def test_an_encoder_decoder_is_scored_without_a_shift(tmp_path):
    trainer = translator("each batch", tmp_path, compute_metrics(TEMPLATES["causal"]))
    loss = trainer.model.eval()(**collate(samples_for("causal"))).loss.item()
    assert trainer.evaluate()["eval_log_loss"] == pytest.approx(loss, rel=1e-5)
    trainer.compute_metrics = compute_metrics(TEMPLATES["causal"], shift=True)
    with pytest.raises(ct.InputError, match="leave out shift=True"):
        trainer.evaluate()


@pytest.mark.parametrize("mode", MODES)
def test_a_causal_model_must_be_told_whether_to_shift(tmp_path, mode):
    trainer = trainer_for("causal", mode, tmp_path)
    trainer.compute_metrics = compute_metrics(TEMPLATES["causal"])
    with pytest.raises(ct.InputError, match="GPT2LMHeadModel predicts the next token; pass shift"):
        trainer.evaluate()
    trainer.compute_metrics = compute_metrics(TEMPLATES["causal"], shift=False)
    assert evaluated(trainer)[1].count == sum(len(each["labels"]) for each in samples_for("causal"))


@pytest.mark.parametrize("mode", ["at the end", "each batch"])
@pytest.mark.parametrize("task", ["sequence", "binary", "multilabel", "token"])
def test_probabilities_from_preprocessing_are_not_taken_for_logits(tmp_path, task, mode):
    def probabilities(logits, labels):
        return logits.sigmoid() if task == "multilabel" else logits.softmax(-1)

    trainer = trainer_for(task, mode, tmp_path, preprocess_logits_for_metrics=probabilities)
    with pytest.raises(ct.InputError, match="look like probabilities"):
        trainer.evaluate()
    template = type(TEMPLATES[task])(classes=TEMPLATES[task].classes)
    trainer.compute_metrics = compute_metrics(template, preprocessed=True)
    assert_as_one_by_one(task, *evaluated(trainer))


def test_small_logits_from_preprocessing_are_not_taken_for_probabilities(tmp_path):
    options = {"preprocess_logits_for_metrics": lambda logits, labels: logits / 1000 + 0.1}
    metrics, _ = evaluated(trainer_for("sequence", "each batch", tmp_path, **options))
    assert metrics["eval_accuracy"] == one_by_one("sequence").compute().accuracy().value


@pytest.mark.parametrize("mode", MODES)
def test_the_auxiliary_loss_of_a_mixture_of_experts_is_passed_over(tmp_path, mode):
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1}
    heads = {"num_attention_heads": 2, "num_key_value_heads": 2}
    config = hf.MixtralConfig(vocab_size=VOCABULARY, output_router_logits=True, **sizes, **heads)
    _, tally = evaluated(trainer_for("causal", mode, tmp_path, hf.MixtralForCausalLM(config)))
    assert tally.compute().support == one_by_one("causal").compute().support


def test_shifting_when_the_tokens_are_the_last_axis():
    labels = np.arange(10).reshape(2, 5) % 3
    logits = np.eye(3)[(labels + 1) % 3].transpose(0, 2, 1)
    metrics = compute_metrics(TEMPLATES["token"], shift=True, class_axis=1)
    assert metrics(hf.EvalPrediction(logits, labels))["accuracy"] == 1


def test_class_axis_and_per_class():
    logits = np.random.default_rng(0).normal(size=(2, 3, 4, 4))
    labels = np.arange(32).reshape(2, 4, 4) % 3
    metrics = compute_metrics(TEMPLATES["token"], class_axis=1, per_class=True)
    wanted = filled(TEMPLATES["token"], labels, logits, class_axis=1).compute().to_dict(True)
    assert metrics(hf.EvalPrediction(logits, labels)) == wanted


@pytest.mark.parametrize("score_type", ["probability", "raw"])
def test_a_tally_that_does_not_take_logits_is_refused(score_type):
    with pytest.raises(ct.InputError, match='build it with score_type="logit"'):
        compute_metrics(ct.Multiclass(3, score_type=score_type))


def test_other_mistakes_name_their_remedy():
    template, labels, logits = TEMPLATES["sequence"], np.zeros(2, int), np.zeros((2, 3))
    with pytest.raises(ct.InputError, match="leave it out for sequence classification"):
        compute_metrics(template, shift=True)(hf.EvalPrediction(logits, labels))
    with pytest.raises(ct.InputError, match="label_names"):
        compute_metrics(template)(hf.EvalPrediction(logits, (labels, labels)))
    with pytest.raises(ct.InputError, match="no keys or times"):
        compute_metrics(ct.Sliced(template))


def test_the_example(tmp_path):
    assert "101 rows; best macro ROC-AUC" in run_example("transformers_trainer.py", tmp_path)
