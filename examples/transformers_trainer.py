"""Train a tiny BERT with Trainer, and keep the best model by macro ROC-AUC."""

import tempfile

import torch
from transformers import BertConfig, BertForSequenceClassification, Trainer, TrainingArguments

import classtally as ct
from classtally.integrations.transformers import compute_metrics


def sentences(count: int) -> list[dict]:
    """Random tokens, whose class follows from the first."""
    tokens = torch.randint(1, 20, (count, 6))
    return [{"input_ids": row, "labels": row[0] % 3} for row in tokens]


if __name__ == "__main__":
    torch.manual_seed(0)
    config = BertConfig(
        vocab_size=20,
        hidden_size=16,
        num_hidden_layers=1,
        num_attention_heads=2,
        intermediate_size=16,
        num_labels=3,
    )
    metrics = compute_metrics(ct.Multiclass(["no", "maybe", "yes"], score_type="logit"))
    with tempfile.TemporaryDirectory() as folder:
        arguments = TrainingArguments(
            folder,
            learning_rate=0.01,
            eval_strategy="epoch",
            save_strategy="epoch",
            batch_eval_metrics=True,
            load_best_model_at_end=True,
            metric_for_best_model="roc_auc/macro",
            report_to="none",
            disable_tqdm=True,
        )
        trainer = Trainer(
            BertForSequenceClassification(config),
            arguments,
            train_dataset=sentences(200),
            eval_dataset=sentences(101),
            compute_metrics=metrics,
        )
        trainer.train()
    print(metrics.tally.compute())
    print(f"{metrics.tally.count} rows; best macro ROC-AUC {trainer.state.best_metric:.3f}")
