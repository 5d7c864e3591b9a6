from contextlib import nullcontext
from unittest.mock import patch

import numpy as np
import pytest
import torch
import torch.distributed as dist
from frameworks.ranks import on_ranks
from frameworks.samples import NAMES, filled, three_classes
from support.running import run_example
from torch.utils.data import DataLoader, DistributedSampler

import classtally as ct
from classtally.integrations import torch as integration
from classtally.integrations.torch import EvalSampler, all_merge, padding_mask

LABELS, SCORES = three_classes(1000)
EXTRAS = {
    "weights": np.arange(1000) % 4,
    "by": np.array(["eu", "us"])[np.arange(1000) // 500],
    "at": 1e9 + np.arange(1000) / 2,
}
KINDS = {
    "exact": (ct.Multiclass(NAMES, pairwise=True, top_k=2), ()),
    "binned": (ct.Multiclass(NAMES, bins=16), ()),
    "counts": (ct.Multiclass(NAMES, bins="off"), ()),
    "weighted": (ct.Multiclass(NAMES), ("weights",)),
    "sliced": (ct.Sliced(ct.Multiclass(NAMES)), ("by",)),
    "window": (ct.Window(ct.Sliced(ct.Multiclass(NAMES)), span=600, step=60), ("by", "at")),
}
CUTS = [0, 700, 700, 701, 1000]  # The second rank is empty, and the third has one row.
FIVE = list(range(5))
BUILT_BEFORE_THE_GROUP = EvalSampler(FIVE)
EMPTY = torch.empty


def no_memory(size, **options):
    return EMPTY(1 << 60 if size else 0, **options)


BREAKS = {
    "compute": lambda: patch.object(ct.Multiclass, "compute", side_effect=MemoryError("full")),
    "encode": lambda: patch.object(ct.Multiclass, "to_bytes", side_effect=OSError("too large")),
    "decode": lambda: patch.object(integration, "from_bytes", lambda data: ct.from_bytes(data[:9])),
    "allocate": lambda: patch.object(torch, "empty", no_memory),
}


def part(kind, rows):
    template, names = KINDS[kind]
    return filled(template, LABELS[rows], SCORES[rows], **{n: EXTRAS[n][rows] for n in names})


def refusal(tally, group=None):
    with pytest.raises(ct.ClasstallyError) as caught:
        all_merge(tally, group)
    return caught.value


def four_ranks(rank, folder):
    rows = slice(CUTS[rank], CUTS[rank + 1])
    seen = {kind: all_merge(part(kind, rows)) for kind in KINDS}
    local = part("exact", rows)
    all_merge(local).update(LABELS, SCORES)
    seen["second poll"], seen["local"] = all_merge(local), local
    seen["nothing"] = all_merge(ct.Binary())

    seen["settings"] = refusal(ct.Multiclass(NAMES[::-1] if rank == 3 else NAMES))
    seen["kinds"] = refusal(ct.Sliced(ct.Binary()) if rank == 0 else ct.Binary())
    seen["no tally"] = refusal(local.compute() if rank == 2 else local)
    answers = {"predictions": [1]} if rank == 1 else {"scores": [0.5]}
    seen["evidence"] = refusal(filled(ct.Binary(), [1], **answers))
    seen["slices"] = refusal(filled(ct.Sliced(ct.Binary(), max_slices=3), [1], [0.5], by=rank))

    for stage, breaking in BREAKS.items():
        for broken in range(4):
            with breaking() if rank == broken else nullcontext():
                seen[stage, broken] = refusal(local)
    seen["unsharded", "binned"] = refusal(part("exact", slice(None)).rebin(256))
    for kind in "exact", "sliced", "window":
        seen["unsharded", kind] = refusal(part(kind, slice(None)))
    labels = np.arange(100) % 2
    seen["equal by chance"] = [
        all_merge(filled(ct.Binary(bins=bins), labels, labels * 0.9)) for bins in ("auto", "off")
    ]

    for name, members in {"pair": [1, 3], "three": [1, 2, 3]}.items():
        group = dist.new_group(members)
        seen[name] = all_merge(local, group) if rank in members else refusal(local, group)

    sampler = DistributedSampler(FIVE, seed=3)
    drawn = list(sampler)
    seen["padded"] = all_merge(part("exact", drawn))
    masked = filled(KINDS["exact"][0], LABELS[drawn], SCORES[drawn], mask=padding_mask(sampler))
    seen["masked"] = all_merge(masked)
    unpadded = KINDS["exact"][0].empty_like()
    for batch in DataLoader(FIVE, sampler=BUILT_BEFORE_THE_GROUP):
        unpadded.update(LABELS[batch.numpy()], SCORES[batch.numpy()])
    seen["unpadded"] = all_merge(unpadded)
    return seen


@pytest.fixture(scope="module")
def ranks(tmp_path_factory):
    return on_ranks(4, four_ranks, tmp_path_factory.mktemp("ranks"))


@pytest.mark.parametrize("kind", KINDS)
def test_uneven_and_empty_ranks_all_get_the_tally_of_one_process(ranks, kind):
    whole = part(kind, slice(None))
    assert whole.count >= 750
    assert [seen[kind] for seen in ranks] == [whole] * 4


def test_one_rank_of_two_sees_no_batch(ranks):
    assert ranks[1]["local"].count == 0
    assert ranks[1]["pair"] == ranks[3]["pair"] == part("exact", slice(701, None))


def test_a_group_of_three_leaves_out_the_other_rank(ranks):
    assert [seen["three"] for seen in ranks[1:]] == [part("exact", slice(700, None))] * 3
    assert "rank 0 is not in this group" in str(ranks[0]["three"])


def test_no_rank_has_rows(ranks):
    assert [seen["nothing"] for seen in ranks] == [ct.Binary()] * 4


def test_polling_twice_counts_nothing_twice(ranks):
    for rank, seen in enumerate(ranks):
        assert seen["second poll"] == seen["exact"]
        assert seen["local"] == part("exact", slice(CUTS[rank], CUTS[rank + 1]))


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("settings", "between ranks 2 and 3: cannot merge tallies whose classes differ"),
        ("kinds", "cannot merge Binary into Sliced"),
        ("no tally", "on rank 2, tally is a Report"),
        ("evidence", "cannot mix rows"),
        ("slices", "max_slices=3"),
    ],
)
def test_every_rank_raises_the_same_merge_error(ranks, fault, words):
    assert {type(seen[fault]) for seen in ranks} == {ct.MergeError}
    (message,) = {str(seen[fault]) for seen in ranks}
    assert words in message


@pytest.mark.parametrize("broken", range(4))
@pytest.mark.parametrize("stage", BREAKS)
def test_a_failure_on_any_rank_is_raised_on_all(ranks, stage, broken):
    assert {type(seen[stage, broken]) for seen in ranks} == {ct.MergeError}
    (message,) = {str(seen[stage, broken]) for seen in ranks}
    assert message.startswith(f"on rank {broken}, ")


@pytest.mark.parametrize("kind", ["exact", "binned", "sliced", "window"])
def test_ranks_that_hold_the_same_rows_are_refused(ranks, kind):
    assert all("both hold the same rows" in str(seen["unsharded", kind]) for seen in ranks)


def test_tallies_that_may_be_equal_by_chance_are_merged(ranks):
    assert [tally.count for tally in ranks[0]["equal by chance"]] == [400, 400]


def test_the_mask_of_a_loader_needs_its_batches_in_order():
    def mask(length, **options):
        sampler = DistributedSampler(range(length), 2, 1)
        return padding_mask(DataLoader(range(length), 2, sampler=sampler, **options)).tolist()

    assert mask(5) == mask(5, in_order=False, num_workers=1) == [True, True, False]
    assert mask(4, in_order=False, num_workers=2) == [True, True]
    with pytest.raises(ct.InputError, match="in_order=False hides which samples are repeats"):
        mask(5, in_order=False, num_workers=2)


@pytest.mark.parametrize("way", ["masked", "unpadded"])
def test_five_rows_over_four_ranks_count_as_five(ranks, way):
    assert ranks[0]["padded"].count == 8
    assert [seen[way] for seen in ranks] == [part("exact", FIVE)] * 4


@pytest.mark.parametrize("drop_last", [False, True])
@pytest.mark.parametrize("length", [1, 2, 7, 8, 9])
def test_the_mask_keeps_each_drawn_sample_once(length, drop_last):
    samplers = [DistributedSampler(range(length), 4, r, drop_last=drop_last) for r in range(4)]
    kept = [i for s in samplers for i, real in zip(s, padding_mask(s), strict=True) if real]
    assert sorted(kept) == sorted({i for sampler in samplers for i in sampler})


def test_without_a_process_group_there_is_one_rank():
    local = part("exact", FIVE)
    merged = all_merge(local)
    assert merged == local and merged is not local
    assert list(EvalSampler(FIVE)) == FIVE
    assert padding_mask(EvalSampler(FIVE)).tolist() == [True] * 5


def test_wrong_arguments_say_what_to_pass():
    with pytest.raises(ct.InputError, match="pass a tally"):
        all_merge(ct.Binary().compute())
    with pytest.raises(ct.InputError, match="needs a DistributedSampler"):
        padding_mask(DataLoader(FIVE))
    with pytest.raises(ct.InputError, match="with a length"):
        EvalSampler(iter(FIVE))


def test_the_example(tmp_path):
    printed = run_example("torch_ranks.py", tmp_path)
    assert "1001 rows with EvalSampler, 1001 with padding_mask" in printed
