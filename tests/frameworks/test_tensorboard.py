import numpy as np
import pytest
from frameworks.samples import CHOSEN, NAMES, filled, three_classes
from support.running import run_example
from tensorboard.backend.event_processing.data_provider import MultiplexerDataProvider
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.backend.event_processing.plugin_event_multiplexer import EventMultiplexer
from tensorboard.context import RequestContext
from tensorboard.plugins.base_plugin import TBContext
from tensorboard.plugins.pr_curve.pr_curves_plugin import PrCurvesPlugin
from tensorboard.util.tensor_util import make_ndarray
from torch.utils.tensorboard import SummaryWriter

import classtally as ct
from classtally.integrations.tensorboard import write_report

LABELS, SCORES = three_classes(500)
REPORT = filled(ct.Multiclass(NAMES), LABELS, SCORES).compute()


def read(folder):
    """Scalars as {tag: {step: value}}, and the last points of each curve."""
    events = EventAccumulator(str(folder)).Reload()
    tags = events.Tags()
    scalars = {tag: {e.step: e.value for e in events.Scalars(tag)} for tag in tags["scalars"]}
    for tag in tags["tensors"]:
        assert events.SummaryMetadata(tag).plugin_data.plugin_name == "pr_curves"
    return scalars, {t: make_ndarray(events.Tensors(t)[-1].tensor_proto) for t in tags["tensors"]}


def curves_of(folder, tally, **options):
    write_report(folder, tally.compute(), 0, **options)
    return read(folder)[1]


def test_a_directory_gets_what_a_summary_writer_gets(tmp_path):
    write_report(tmp_path / "path", REPORT, 7, prefix="val/", per_class=True)
    with SummaryWriter(tmp_path / "writer") as writer:
        write_report(writer, REPORT, 7, prefix="val/", per_class=True)
    (scalars, curves), theirs = read(tmp_path / "path"), read(tmp_path / "writer")
    wanted = REPORT.to_dict(per_class=True)
    assert scalars == theirs[0] == {f"val/{k}": {7: np.float32(v)} for k, v in wanted.items()}
    assert set(curves) == {"val/pr_curve/micro", *(f"val/pr_curve/class/{n}" for n in NAMES)}
    np.testing.assert_equal(curves, theirs[1])


def test_just_the_chosen_metrics_are_written(tmp_path):
    with pytest.raises(ct.InputError, match="no metric 'luck'"):
        write_report(tmp_path, REPORT, 7, metrics=["accuracy", "luck"])
    assert not any(tmp_path.iterdir())
    write_report(tmp_path, REPORT, 7, metrics=CHOSEN)
    wanted = REPORT.to_dict(metrics=CHOSEN)
    assert read(tmp_path)[0] == {key: {7: np.float32(value)} for key, value in wanted.items()}


@pytest.mark.parametrize("score_type", ["probability", "logit"])
def test_curves_are_those_that_torch_makes_from_the_rows(tmp_path, score_type):
    scores = np.log(SCORES) if score_type == "logit" else SCORES
    ours = curves_of(
        tmp_path / "a", filled(ct.Multiclass(3, score_type=score_type), LABELS, scores)
    )
    truth = np.eye(3)[LABELS]
    with SummaryWriter(tmp_path / "b") as writer:
        writer.add_pr_curve("pr_curve/micro", truth.ravel(), SCORES.ravel(), 0)
        writer.add_pr_curve("pr_curve/class/2", truth[:, 2], SCORES[:, 2], 0)
    for tag, theirs in read(tmp_path / "b")[1].items():
        np.testing.assert_array_equal(ours[tag][:4], theirs[:4])
        drawn = theirs[0] + theirs[1] > 0
        np.testing.assert_allclose(ours[tag][4:, drawn], theirs[4:, drawn], atol=1e-6)


@pytest.mark.parametrize(("score_type", "even"), [("probability", False), ("raw", True)])
def test_crowded_scores_are_spread_along_the_curve(tmp_path, score_type, even):
    tally = filled(ct.Binary(score_type=score_type), LABELS == 0, SCORES[:, 0] * 1e-4)
    curve = curves_of(tmp_path, tally, even_thresholds=even)["pr_curve"]
    precision, recall, _ = tally.compute().pr_curve(max_points=127)
    assert 50 < curve.shape[1] <= 127
    np.testing.assert_allclose(curve[4:], [precision, recall], atol=1e-6)


def served(folder, weights):
    """The curve as TensorBoard's server hands it to the browser."""
    tally = filled(ct.Binary(), LABELS == 0, SCORES[:, 0], weights=weights)
    write_report(folder, tally.compute(), 0)
    events = EventMultiplexer({"log": str(folder)})
    events.Reload()
    plugin = PrCurvesPlugin(TBContext(data_provider=MultiplexerDataProvider(events, str(folder))))
    return plugin.pr_curves_impl(RequestContext(), "", ["log"], "pr_curve")["log"][0]


@pytest.mark.parametrize("weight", [1 / 500, 1e-30, 0.999])
def test_small_even_weights_show_the_unweighted_curve(tmp_path, weight):
    plain, weighted = served(tmp_path / "a", None), served(tmp_path / "b", np.full(500, weight))
    assert len(plain["recall"]) > 100
    for key in plain.keys() - {"wall_time"}:
        assert weighted[key] == pytest.approx(plain[key])


def test_light_rows_at_the_top_keep_their_points(tmp_path):
    weighted = served(tmp_path / "a", np.where(SCORES[:, 0] > 0.5, 1e-6, 3))
    assert weighted["thresholds"] == served(tmp_path / "b", None)["thresholds"]


def test_whole_weights_are_shown_as_they_are(tmp_path):
    assert served(tmp_path, np.full(500, 3))["true_positives"][0] == 3 * sum(LABELS == 0)


def test_which_curves_are_drawn(tmp_path):
    many = filled(ct.Multiclass(40), np.arange(40), np.eye(40))
    assert set(curves_of(tmp_path / "many", many)) == {"pr_curve/micro"}
    assert set(curves_of(tmp_path / "one", many, curves=[7])) == {
        "pr_curve/micro",
        "pr_curve/class/7",
    }
    absent = filled(ct.Multiclass(NAMES), [0, 1], SCORES[:2])
    assert "pr_curve/class/fox" not in curves_of(tmp_path / "absent", absent)
    assert not curves_of(tmp_path / "empty", ct.Binary())
    assert not curves_of(tmp_path / "counts", filled(ct.Binary(bins="off"), [1], [0.5]))


def test_slices_have_scalars_and_the_whole_has_curves(tmp_path):
    sliced = filled(ct.Sliced(ct.Binary()), [0, 1, 1], [0.2, 0.9, 0.4], by=["eu", "eu", "us"])
    assert set(curves_of(tmp_path, sliced)) == {"pr_curve"}
    assert read(tmp_path)[0]["slice/eu/roc_auc"] == {0: 1.0}


def test_wrong_arguments_write_nothing(tmp_path):
    with pytest.raises(ct.InputError, match=r"pass tally\.compute\(\)"):
        write_report(tmp_path, ct.Binary(), 0)
    with pytest.raises(ct.InputError, match="pass a SummaryWriter or a log directory"):
        write_report(None, REPORT, 0)
    with pytest.raises(ct.InputError, match="wolf"):
        write_report(tmp_path, REPORT, 0, curves=["wolf"])
    assert not list(tmp_path.iterdir())


def test_the_example(tmp_path):
    run_example("tensorboard_curves.py", tmp_path)
    by_step = read(tmp_path / "logs/demo")[0]["val/roc_auc/macro"]
    assert sorted(by_step, key=by_step.get) == [0, 1, 2, 3, 4]
