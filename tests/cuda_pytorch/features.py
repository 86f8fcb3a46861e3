"""What training and inference scripts use, on a virtual GPU. Each function checks itself; arguments pick some."""

import copy
import sys

import torch
from torch import nn
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.testing import assert_close

FEATURES = {}


def feature(function):
    FEATURES[function.__name__] = function
    return function


def matches_cpu(function, *inputs, dtype=torch.float32, tolerance=1e-4):
    """Compares the results, and the gradients of the inputs and parameters."""

    def run(device, dtype):
        moved = copy.deepcopy(function).to(device, dtype) if isinstance(function, nn.Module) else function
        leaves = [
            x.to(device, dtype, copy=True).requires_grad_() if x.is_floating_point() else x.to(device) for x in inputs
        ]
        output = moved(*leaves)
        output = output[0] if isinstance(output, tuple) else output
        (output * torch.linspace(-1, 1, output.numel()).view(output.shape).to(output)).sum().backward()
        state = [*(p.grad for p in moved.parameters()), *moved.buffers()] if isinstance(moved, nn.Module) else []
        return [output, *(x.grad for x in leaves if x.requires_grad), *state]

    actual, expected = run("cuda", dtype), run("cpu", torch.float32)
    assert_close(actual, expected, check_device=False, check_dtype=False, rtol=tolerance, atol=tolerance)
    return actual


def waits(function):
    """Whether the host waits for the current stream. The first call loads the kernels."""
    function()
    torch.cuda._sleep(10**8)
    before = torch.cuda.current_stream().record_event()
    function()
    return before.query()


@feature
def convolutions():
    assert torch.backends.cudnn.enabled and torch.backends.cudnn.is_available()
    matches_cpu(nn.Conv1d(4, 6, 3, stride=2), torch.randn(2, 4, 9))
    matches_cpu(nn.Conv2d(4, 4, 3, groups=4, dilation=2), torch.randn(2, 4, 9, 9))
    matches_cpu(nn.ConvTranspose2d(4, 2, 3, stride=2), torch.randn(2, 4, 5, 5))
    matches_cpu(nn.Conv3d(2, 3, 2), torch.randn(1, 2, 4, 4, 4), dtype=torch.bfloat16, tolerance=0.1)
    last = torch.randn(2, 4, 6, 6).contiguous(memory_format=torch.channels_last)
    output, *_ = matches_cpu(nn.Sequential(nn.Conv2d(4, 8, 3), nn.BatchNorm2d(8), nn.ReLU()), last, tolerance=1e-3)
    assert output.is_contiguous(memory_format=torch.channels_last)
    matches_cpu(nn.BatchNorm2d(4).eval(), last)
    matches_cpu(lambda x, grid: functional.grid_sample(x, grid, align_corners=True), last, torch.rand(2, 3, 3, 2))


@feature
def recurrent_layers():
    for kind in (nn.LSTM, nn.GRU, nn.RNN):
        matches_cpu(kind(3, 4, num_layers=2, bidirectional=True), torch.randn(5, 2, 3))
    matches_cpu(nn.LSTM(3, 4, bias=False, proj_size=2), torch.randn(5, 2, 3))
    matches_cpu(nn.GRU(3, 4), torch.randn(5, 2, 3), dtype=torch.float16, tolerance=0.02)
    layer, packed = nn.LSTM(3, 4), nn.utils.rnn.pack_padded_sequence(torch.randn(5, 2, 3), [5, 3])
    expected = layer(packed)[0].data
    with torch.inference_mode():
        assert_close(layer.cuda()(packed.cuda())[0].data.cpu(), expected)
    targets = torch.randint(1, 5, [6], dtype=torch.int32)
    matches_cpu(lambda x: functional.ctc_loss(x.log_softmax(2), targets, [8, 8], [3, 3]), torch.randn(8, 2, 5))


@feature
def attention():
    query, key, value = torch.randn(2, 4, 8, 16), torch.randn(2, 4, 8, 16), torch.randn(2, 4, 8, 16)
    backends = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION]
    for backend in backends + [SDPBackend.CUDNN_ATTENTION] * (torch.__version__ >= "2.6"):

        def attend(*tensors, backend=backend, **options):
            with sdpa_kernel(backend if tensors[0].is_cuda else SDPBackend.MATH):
                return functional.scaled_dot_product_attention(*tensors, **options)

        half = {"dtype": torch.float16, "tolerance": 0.01}
        matches_cpu(lambda *x: attend(*x, is_causal=True), query, key, value, **half)
        matches_cpu(lambda *x: attend(*x, scale=0.1), query[:, :, :5], key, value, **half)
        # With the identity for values, the output is the weights, and shows which were dropped.
        identity = torch.eye(16).expand(2, 4, 16, 16).contiguous().cuda().half().requires_grad_()
        keys = torch.randn(2, 4, 16, 16).cuda().half()
        weights = attend(query.cuda().half(), keys, identity, dropout_p=0.5)
        assert 0.4 < (weights == 0).float().mean() < 0.6
        weights.sum().backward()
        assert_close(identity.grad[..., 0], weights.sum(2), rtol=0.01, atol=0.01)
    matches_cpu(functional.scaled_dot_product_attention, query, key, value, torch.randn(2, 4, 8, 8))
    if torch.__version__ >= "2.5":
        grouped = (query, key[:, :2], value[:, :2])
        matches_cpu(lambda *x: functional.scaled_dot_product_attention(*x, enable_gqa=True), *grouped, **half)


@feature
def encoder_with_padding():
    """In inference it turns to nested tensors and fused layers."""
    encoder = nn.TransformerEncoder(nn.TransformerEncoderLayer(16, 2, 32, batch_first=True), 2).eval()
    tokens, padding = torch.randn(2, 6, 16), torch.arange(6) >= torch.tensor([[6], [4]])
    with torch.no_grad():
        expected = encoder(tokens, src_key_padding_mask=padding)
        actual = encoder.cuda()(tokens.cuda(), src_key_padding_mask=padding.cuda())
    assert_close(actual.cpu(), expected, rtol=1e-4, atol=1e-4)


@feature
def norms_and_embeddings():
    matches_cpu(nn.LayerNorm(8), torch.randn(3, 8), dtype=torch.bfloat16, tolerance=0.05)
    matches_cpu(nn.GroupNorm(2, 4), torch.randn(3, 4, 5))
    matches_cpu(nn.LogSigmoid(), torch.randn(3, 4))
    if hasattr(nn, "RMSNorm"):
        matches_cpu(nn.RMSNorm(8), torch.randn(2, 3, 8))
    for mode in ("sum", "mean", "max"):
        matches_cpu(
            nn.EmbeddingBag(10, 3, mode=mode, padding_idx=2), torch.tensor([1, 2, 4, 5, 4]), torch.tensor([0, 3, 3])
        )


@feature
def linear_algebra_and_fft():
    square = torch.randn(2, 4, 4)
    positive = square @ square.mT + torch.eye(4)
    for function in (torch.linalg.inv, torch.linalg.det, torch.linalg.svdvals, torch.linalg.matrix_exp):
        matches_cpu(function, positive / 4, tolerance=1e-3)
    matches_cpu(lambda x: torch.linalg.cholesky(x + x.mT), positive, tolerance=1e-3)
    matches_cpu(torch.linalg.solve, positive, square, tolerance=1e-3)
    matches_cpu(lambda x: torch.fft.irfft2(torch.fft.rfft2(x) * 2j), square)
    try:
        torch.linalg.cholesky(-positive.cuda())
        raise AssertionError("it is not positive definite")
    except torch.linalg.LinAlgError:
        pass


@feature
def mixed_precision():
    model = nn.Linear(4, 1).cuda()
    optimizer, scaler = torch.optim.SGD(model.parameters(), 0.1), torch.amp.GradScaler(init_scale=2.0**16)
    before = model.weight.detach().clone()
    for scale, moves in ((2.0**15, False), (2.0**15, True)):  # 2 ** 16 overflows in float16.
        optimizer.zero_grad()
        with torch.autocast("cuda"):
            output = model(torch.ones(1, 4, device="cuda"))
            assert output.dtype == torch.float16
            assert output.softmax(1).dtype == torch.float32
        scaler.scale(output.float().sum()).backward()
        scaler.step(optimizer)
        scaler.update()
        assert scaler.get_scale() == scale
        assert_close(model.weight, before - 0.1 * moves)


@feature
def optimisers():
    def train(kind, device, **options):
        weights = [torch.linspace(-1, 1, 6).view(2, 3).to(device).requires_grad_() for _ in range(2)]
        optimizer = kind(weights, lr=0.1, **options)
        for _ in range(3):
            optimizer.zero_grad()
            (weights[0] @ weights[1].T).square().sum().backward()
            nn.utils.clip_grad_norm_(weights, 1.0)
            optimizer.step()
        return weights

    ways = [{"foreach": True}, *[{"fused": True}] * (torch.__version__ >= "2.4")]
    for kind in (torch.optim.SGD, torch.optim.Adam, torch.optim.AdamW):
        for options in ways:
            assert_close(train(kind, "cuda", **options), train(kind, "cpu"), check_device=False)


@feature
def random_numbers():
    def draw():
        ones = torch.ones(4096, device="cuda")
        return [
            torch.rand_like(ones),
            torch.randn_like(ones),
            functional.dropout(ones, 0.25),
            ones.multinomial(9),
            torch.randperm(9, device="cuda"),
        ]

    torch.manual_seed(1)
    state, on_cpu = torch.cuda.get_rng_state(), torch.get_rng_state()
    first, second = draw(), draw()
    assert not any(map(torch.equal, first, second))
    assert torch.equal(on_cpu, torch.get_rng_state())
    torch.cuda.set_rng_state(state)
    assert all(map(torch.equal, first, draw()))
    assert_close([x.mean().item() for x in first[:3]], [0.5, 0.0, 1.0], rtol=0, atol=0.05)
    own = [torch.rand(4, device="cuda", generator=torch.Generator("cuda").manual_seed(seed)) for seed in (5, 5, 6)]
    assert torch.equal(own[0], own[1]) and not torch.equal(own[0], own[2])


@feature
def shapes_from_data():
    x = torch.tensor([3, 0, 1, 3, 0])
    on_gpu = x.cuda()
    for function in (torch.nonzero, torch.unique, torch.bincount, lambda x: x[x > 0], lambda x: x.repeat_interleave(x)):
        assert torch.equal(function(on_gpu).cpu(), function(x))
        assert waits(lambda function=function: function(on_gpu))
    for function in (torch.sort, lambda x: x.cumsum(0), lambda x: x[x], lambda x: torch.fft.fft(x.float())):
        assert not waits(lambda function=function: function(on_gpu))


@feature
def graphs():
    x, side = torch.ones(64, device="cuda"), torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=side):
        doubled, noise = x.mul_(2) + 0, torch.rand(64, device="cuda")
    torch.cuda.current_stream().wait_stream(
        side
    )  # Up to PyTorch 2.10, beginning a capture fills the generator's state.
    assert x.sum() == 64
    torch.manual_seed(3)
    seen = []
    for expected in (2, 4):
        graph.replay()
        assert doubled.tolist() == [expected] * 64
        seen.append(noise.clone())
    torch.manual_seed(3)
    assert all(torch.equal(values, torch.rand(64, device="cuda")) for values in seen)


@feature
def modes_see_only_the_programs_operators():
    from torch.utils._python_dispatch import TorchDispatchMode

    class Recorder(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            seen.append(str(function))
            return function(*args, **kwargs or {})

    x, seen = torch.ones(3, device="cuda"), []
    with Recorder():
        torch.nonzero(x + 1)
    assert seen == ["aten.add.Tensor", "aten.nonzero.default"]


@feature
def two_gpus():
    x = torch.arange(6.0, device="cuda:0").view(2, 3)
    assert torch.equal(x.T.to("cuda:1", torch.float16).contiguous().cpu(), x.T.cpu().half())
    layer = nn.Linear(3, 2).cuda()
    assert_close(nn.DataParallel(layer, [0, 1])(x), layer(x))


@feature
def profiler():
    with torch.profiler.profile() as profile:
        assert (torch.ones(4, device="cuda") * 2).sum().item() == 8
    assert "aten::mul" in {event.key for event in profile.key_averages()}


torch.set_num_threads(1)
for name in sys.argv[1:] or FEATURES:
    print(name, flush=True)
    torch.manual_seed(0)
    FEATURES[name]()
