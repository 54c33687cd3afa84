import copy
import io
from pathlib import Path

import numpy as np
import pytest

import fastgemm as fg
from cases import same

torch = pytest.importorskip("torch")
nn = torch.nn
from fastgemm.torch import DynamicLinear, quantize_dynamic  # noqa: E402


def network(seed):
    torch.manual_seed(seed)
    shared = nn.Linear(300, 300, bias=False)
    return nn.Sequential(nn.Linear(20, 300), nn.GELU(), shared, nn.Sequential(shared, nn.Linear(300, 1)))


def test_each_linear_is_swapped_in_a_copy():
    model, x = network(0), torch.randn(2, 90, 20, requires_grad=True)
    quantized = quantize_dynamic(model)
    assert type(model[0]) is nn.Linear
    assert [type(m) for m in quantized.modules()].count(DynamicLinear) == 3
    assert quantized[2] is quantized[3][0]
    torch.testing.assert_close(quantized(x), model(x), atol=0.01, rtol=0)
    weights, bias = model[0].weight.detach(), model[0].bias.detach()
    same(
        quantize_dynamic(model[0])(x).numpy(),
        fg.reference.linear_from_float(x.detach(), weights, bias, group=None),
    )
    torch.testing.assert_close(quantized[0].weight, weights, atol=0.001, rtol=0)


def through_a_file(value, **options):
    file = io.BytesIO()
    torch.save(value, file)
    file.seek(0)
    return torch.load(file, **options)


def test_it_survives_copying_saving_and_state_dicts():
    quantized, other, x = quantize_dynamic(network(0)), quantize_dynamic(network(1)), torch.randn(5, 20)
    twin = copy.deepcopy(other)
    other.load_state_dict(through_a_file(quantized.state_dict(), weights_only=True))
    for model in (copy.deepcopy(quantized), through_a_file(quantized, weights_only=False), other):
        assert torch.equal(model(x), quantized(x))
    assert not torch.equal(twin(x), quantized(x))
    with pytest.raises(RuntimeError, match="before quantize_dynamic"):
        other.load_state_dict(network(0).state_dict())


def test_it_runs_on_any_number_of_pytorchs_threads():
    quantized, x, before = quantize_dynamic(network(0)[2]), torch.randn(500, 300), torch.get_num_threads()
    want = quantized.layer(x.numpy())
    for threads in (1, 2, 5, before):
        torch.set_num_threads(threads)
        same(quantized(x).numpy(), want)


@torch.no_grad()
def test_transformer_encoders_use_the_quantized_layers():
    torch.manual_seed(0)
    model = nn.TransformerEncoder(nn.TransformerEncoderLayer(32, 4, 64, batch_first=True), 2).eval()
    quantized, x, mask = quantize_dynamic(model), torch.randn(2, 9, 32), torch.zeros(2, 9, dtype=torch.bool)
    torch.testing.assert_close(quantized(x, src_key_padding_mask=mask), model(x), atol=0.05, rtol=0)
    assert "weight" not in vars(quantized.layers[1].linear1)


@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_what_it_cannot_do_is_refused():
    quantized = quantize_dynamic(network(0))
    with pytest.raises(TypeError, match="float64"):
        quantized(torch.randn(1, 20).double())
    with pytest.raises(TypeError, match=r"model\.float\(\)"):
        quantize_dynamic(network(0).half())
    with pytest.raises(RuntimeError, match="trace"):
        torch.jit.trace(quantized, torch.randn(1, 20))


def test_tensors_are_operands():
    a = torch.arange(6, dtype=torch.int8).reshape(2, 3)
    same(fg.matmul(a, a.T), np.int32([[5, 14], [14, 50]]))
    with pytest.raises(TypeError, match="detach"):
        fg.matmul(torch.ones(2, requires_grad=True), torch.ones(2))


def test_a_model_and_a_state_dict_from_release_0_1_give_the_same_bits():
    saved = torch.load(Path(__file__).parent / "data/torch_1.pt", weights_only=False)
    fresh = quantize_dynamic(nn.Sequential(nn.Linear(40, 12), nn.ReLU(), nn.Linear(12, 2, bias=False)))
    fresh.load_state_dict(saved["state"])
    for model in (saved["model"], fresh):
        assert torch.equal(model(saved["x"]), saved["y"])
