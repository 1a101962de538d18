import pytest
import torch
from dense import assert_same_function, normal
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.functional import cross_entropy, normalize

from winnowrec.ops.contrast import anchored_info_nce, group_sizes, info_nce, log_partition, unit
from winnowrec.ops.ranking import margins, shared_margins, squared_norms

TEMPERATURES = [1.0, 0.2, 0.037, 0.035, 0.001]  # the guard against overflow starts near 0.036


def tolerance(temperature):
    return 1e-5 + 1e-6 / temperature


def cosines(first, second, temperature):
    return normalize(first) @ normalize(second).T / temperature


def plain_info_nce(first, second, temperature):
    return cross_entropy(cosines(first, second, temperature), torch.arange(len(first)))


@pytest.mark.parametrize("temperature", TEMPERATURES)
@pytest.mark.parametrize(("queries", "threads"), [(1, 2), (300, 1), (601, 2), (601, 4)])
def test_the_log_partition_in_one_block_and_in_several(temperature, queries, threads, monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: threads)
    monkeypatch.setattr("winnowrec.ops.contrast._BLOCK", 1)
    assert_same_function(
        lambda q, k: log_partition(q, k, temperature),
        lambda q, k: (q @ k.T / temperature).logsumexp(1).mean(),
        normalize(normal(queries, 6)),
        normalize(normal(40, 6, seed=1)),
        tolerance=tolerance(temperature),
    )


@pytest.mark.parametrize("temperature", [0.2, 0.05, 0.001])
@pytest.mark.parametrize(("queries", "threads"), [(1, 1), (601, 1), (601, 2)])
def test_the_log_partition_in_16_bits_is_close(temperature, queries, threads, monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: threads)
    monkeypatch.setattr("winnowrec.ops.contrast._CPU_HAS_BFLOAT16", True)
    operands = normalize(normal(queries, 6)), normalize(normal(530, 6, seed=1))

    def outcome(function):
        leaves = [operand.clone().requires_grad_() for operand in operands]
        value = function(*leaves)
        return value.detach(), *torch.autograd.grad(value, leaves)

    narrow = outcome(lambda q, k: log_partition(q, k, temperature, precision=16))
    plain = outcome(lambda q, k: (q @ k.T / temperature).logsumexp(1).mean())
    errors = [(got - want).norm() / want.norm() for got, want in zip(narrow, plain, strict=True)]
    assert max(errors) < 0.05
    # A temperature that needs the guard against overflow keeps 32 bits.
    assert (max(errors) > 1e-3) == (temperature > 0.036)


@given(st.integers(1, 30), st.integers(2, 8), st.sampled_from(TEMPERATURES))
def test_info_nce_is_a_cross_entropy_on_cosines(rows, width, temperature):
    assert_same_function(
        lambda a, b: info_nce(a, b, temperature),
        lambda a, b: plain_info_nce(a, b, temperature),
        *normal(2, rows, width),
        tolerance=tolerance(temperature),
    )


def test_rows_compete_only_within_their_group():
    def plain(first, second):
        groups = [slice(0, 4), slice(4, 8), slice(8, 11)]
        losses = [len(first[g]) * plain_info_nce(first[g], second[g], 0.2) for g in groups]
        return sum(losses) / 11

    assert_same_function(lambda a, b: info_nce(a, b, 0.2, group=5), plain, *normal(2, 11, 4))


@given(st.integers(1, 30), st.sampled_from(TEMPERATURES))
def test_anchored_info_nce_pulls_both_views_to_the_anchor(rows, temperature):
    def plain(anchor, first, second):
        pulls = [cosines(anchor, view, temperature).diagonal() for view in (first, second)]
        return (cosines(first, second, temperature).logsumexp(1) - sum(pulls) / 2).mean()

    assert_same_function(
        lambda *views: anchored_info_nce(*views, temperature),
        plain,
        *normal(3, rows, 5),
        tolerance=tolerance(temperature),
    )


@pytest.mark.parametrize("temperature", TEMPERATURES)
@pytest.mark.parametrize("sign", [1, -1, 0])
def test_equal_opposite_and_zero_rows_stay_finite(temperature, sign):
    rows = torch.ones(50, 4, requires_grad=True)
    loss = anchored_info_nce(rows, rows, sign * rows, temperature)
    assert float(loss.detach()) == pytest.approx(
        torch.tensor(50.0).log().item() + (sign - 1) / (2 * temperature), abs=1e-3
    )
    assert torch.autograd.grad(loss, rows)[0].isfinite().all()


def test_a_zero_row_has_no_direction_and_no_gradient():
    assert_same_function(unit, normalize, normal(5, 3))
    rows = torch.zeros(2, 3, requires_grad=True)
    assert not unit(rows).any()
    assert not torch.autograd.grad(unit(rows).sum(), rows)[0].any()


triples = st.lists(st.tuples(*3 * [st.integers(0, 11)]), min_size=1, max_size=20)


@given(triples, st.sampled_from([1, 8, 1 << 18]))
def test_margins_with_repeated_rows_in_any_block(rows, block):
    u, i, j = torch.tensor(rows).T
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("winnowrec.ops.ranking._BLOCK", block)
        assert_same_function(
            lambda t: margins(t, u, i, j), lambda t: (t[u] * (t[i] - t[j])).sum(1), normal(12, 4)
        )


@given(st.integers(1, 20), st.integers(1, 7), st.sampled_from([1, 40, 1 << 18]))
def test_shared_margins_meet_every_negative_of_their_run(count, group, block):
    u, i, j = torch.randint(12, (3, count), generator=torch.Generator().manual_seed(count))
    run = [[(row - row % group + n) % count for n in range(group)] for row in range(count)]

    def plain(table):
        scores = table @ table.T
        return scores[u, i][:, None] - scores[u[:, None], j[torch.tensor(run)]]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("winnowrec.ops.ranking._BLOCK", block)
        assert_same_function(lambda t: shared_margins(t, u, i, j, group), plain, normal(12, 4))


@pytest.mark.parametrize("rows", [[1, 1], [0, 3, 3, 3, 4, 0, 1]])
def test_squared_norms_count_a_row_each_time(rows):
    rows = torch.tensor(rows)
    assert_same_function(
        lambda t: squared_norms(t, rows, rows[:1]),
        lambda t: t[rows].square().sum() + t[rows[0]].square().sum(),
        normal(5, 3),
    )


@given(st.integers(1, 500), st.integers(2, 60))
def test_groups_are_few_and_equal(rows, group):
    chunks = torch.arange(rows).chunk(-(-rows // group))
    assert group_sizes(rows, group) == [len(chunk) for chunk in chunks]
    assert max(group_sizes(rows, group)) <= group
