import msgpack
import numpy as np
import pytest
import torch

from tangentscope import CheckpointError, Grid, RequestError, load_model
from tangentscope.models.networks.network import Batch
from tangentscope.models.networks.paper import PaperConfig, PaperIcon


def prompt(demos, dtype=torch.float32):
    generator = torch.Generator().manual_seed(0)
    u, v, query = torch.randn(3, demos, 100, generator=generator, dtype=dtype) / 2
    return u, v, query[0]


def test_the_paper_model_has_the_published_size():
    weights = sum(part.numel() for part in PaperIcon(PaperConfig(), 100).parameters())
    assert round(weights / 1e6, 2) == 4.74


def test_a_flax_checkpoint_gives_flax_s_outputs_and_jacobian(fixtures):
    model = load_model(fixtures / "flax_icon_tiny.msgpack")
    flax = {k: torch.tensor(v) for k, v in np.load(fixtures / "flax_icon_tiny.npz").items()}
    u, v, query = flax["demo_u"], flax["demo_v"], flax["query"]
    found = {
        "prediction": model(u, v, query),
        "prediction_2_demos": model(u[:2], v[:2], query),
        "jacobian": torch.func.jacrev(model.encode(u, v))(query),
    }
    for name, value in found.items():
        assert (value - flax[name]).norm() < 1e-4 * flax[name].norm(), name


@pytest.mark.parametrize("demos", [1, 5])
def test_the_paper_model_s_cached_prompt_equals_the_full_masked_pass(fixtures, demos):
    model = load_model(fixtures / "flax_icon_tiny.msgpack").double()
    u, v, query = prompt(demos, torch.float64)

    def whole(query):
        return model.every_probe(u[None], v[None], query[None])[0, -1]

    cached, jacobian = model.encode(u, v), torch.autograd.functional.jacobian
    rows = torch.randn(6, 100, dtype=torch.float64, generator=torch.Generator().manual_seed(1))
    torch.testing.assert_close(cached(query), whole(query))
    through_the_mask = jacobian(lambda query: rows @ whole(query), query)
    torch.testing.assert_close(rows @ jacobian(cached, query), through_the_mask)


def test_the_compact_model_is_the_same_in_training_and_in_use():
    model, (u, v, query) = load_model("burgers"), prompt(5)
    queries = query.expand(1, 2, 100)
    predicted = model.predict(Batch(u[None], v[None], queries, queries, torch.tensor([[5, 2]])))
    torch.testing.assert_close(predicted[0, 0], model(u, v, query), atol=1e-4, rtol=0)
    torch.testing.assert_close(predicted[0, 1], model(u[:2], v[:2], query), atol=1e-4, rtol=0)


@pytest.mark.parametrize(("name", "demos"), [("burgers", 1), ("advection", 5), ("kdv", 64)])
def test_the_written_out_jacobian_is_autograd_s(name, demos):
    model, (u, v, query) = load_model(name).double(), prompt(demos, torch.float64)
    with torch.no_grad():
        tangent = model.fast_operator(Grid(100), u, v).linearize(query.numpy())
    output, jacobian = map(torch.tensor, (tangent.output, tangent.dense()))
    torch.testing.assert_close(output, model(u, v, query))
    torch.testing.assert_close(jacobian, torch.func.jacrev(model.encode(u, v))(query))


def test_the_compact_model_s_demos_have_no_order():
    model, (u, v, query) = load_model("burgers"), prompt(9)
    reordered = model(u.flip(0), v.flip(0), query)
    torch.testing.assert_close(reordered, model(u, v, query), atol=1e-4, rtol=0)


def test_wrong_shapes_say_what_is_expected():
    u, v, query = prompt(2)
    with pytest.raises(RequestError, match=r"expected shapes \(D, 100\).*got.*\(99,\)"):
        load_model("burgers")(u, v, query[1:])


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda content: content[:5000], "cut short"),
        (lambda content: b"", "not a Flax checkpoint"),
        (lambda content: b"\x89PNG" + content, "not a Flax checkpoint"),
        (lambda content: msgpack.packb({"weights": [1, 2]}), "not in the published ICON layout"),
        (lambda content: content.replace(b"LayerNorm_1", b"LayerNorm_9"), "has no.*LayerNorm_1"),
    ],
)
def test_a_damaged_flax_file_names_its_fault(fixtures, tmp_path, damage, cause):
    path = tmp_path / "params.msgpack"
    path.write_bytes(damage((fixtures / "flax_icon_tiny.msgpack").read_bytes()))
    with pytest.raises(CheckpointError, match=cause):
        load_model(path)


def test_a_raw_flax_checkpoint_claims_no_bandwidth(fixtures):
    card = load_model(fixtures / "flax_icon_tiny.msgpack").origin[0]
    assert (card.bandwidth, card.trained_range, card.n) == (None, None, 100)
