"""What every registered featurizer and transform promises. A new registry entry is tested without a change here."""

import copy

import pytest
import safetensors.torch
import torch
from torch.overrides import TorchFunctionMode

from mejaj import featurizers
from mejaj.core.components import registry
from mejaj.core.components.specs import SPECS, options_of
from mejaj.core.errors import FeaturizerError
from mejaj.featurizers import AudioFeaturizer, RandomTransform

RATE = {"sample_rate": 16_000}
MFCC = {"name": "mfcc", **RATE}
KINDS = {name: kind for kind in ("featurizer", "transform") for name in registry.REGISTRY[kind] if name != "text"}
REQUIRED = {
    "chain": {"transforms": [{"name": "wiener", **RATE}], "featurizer": MFCC},
    "concat": {"parts": [MFCC, {"name": "mel", **RATE}]},
    "pool": {"featurizer": MFCC},
    "segments": {"featurizer": MFCC, "seconds": 0.5, "hop": 0.4},
}
# Options that take another path through the code than the defaults do.
VARIANTS = [
    ("mel", {"n_fft": 400, "hop_length": 160, "n_mels": 40, "log": True}),
    ("mfcc", {"n_fft": 400, "n_mels": 40, "trainable": True}),
    ("nine-features", {"offset": 0.6, "duration": 0.75}),
    ("is09-descriptors", {"voicing": "both", "step": 0.015}),
    ("mir", {"frame": 0.5, "sub_frame": 0.05}),
    ("lpc", {"order": 12, "hop_length": 160, "output": "log_area_ratios"}),
    ("lpc", {"order": 12, "method": "autocorrelation"}),
    ("morlet", {"trainable": True}),
    ("morlet", {"smooth": False, "n_bands": 6}),
    ("morlet", {"smooth": False, "n_bands": 6, "hop_length": 1, "log": False}),
    ("wiener", {"trainable": True}),
    ("whisper", {"pooling": "none"}),
    ("whisper", {"tune": "lora"}),
]
ENTRIES = {name: (name, {}) for name in KINDS} | {
    f"{name}-{'-'.join(options)}": (name, options) for name, options in VARIANTS
}


@pytest.fixture(scope="module", params=ENTRIES)
def module(request):
    name, options = ENTRIES[request.param]
    fields = options_of(KINDS[name], name).model_fields
    given = {"name": name, **(RATE if "sample_rate" in fields else {}), **REQUIRED.get(name, {}), **options}
    if "checkpoint" in fields:
        given["checkpoint"] = request.getfixturevalue(f"tiny_{name.replace('-', '_')}")
    return SPECS[KINDS[name]].model_validate(given).build()


@pytest.fixture
def deterministic(module):
    if isinstance(module, RandomTransform):
        pytest.skip("it draws its numbers in Python")
    return module


@pytest.fixture(scope="module")
def clips(speech):
    return [speech(0.7), 1e-3 * speech(1.4, seed=1), speech(1.4, seed=2), speech(0.0125, seed=3)]


def run(module, waveforms, lengths=None, first_seed=0):
    if isinstance(module, RandomTransform):
        return module(waveforms, lengths, seeds=range(first_seed, first_seed + len(waveforms)))
    return module(waveforms, lengths)


def assert_same_clips(ours, expected, tolerance=1e-3):
    """The lengths are equal, and values agree to `tolerance`, or in a quiet clip to that share of its largest."""
    assert ours[1].tolist() == expected[1].tolist()
    for row, other, count in zip(ours[0].cpu(), expected[0], expected[1], strict=True):
        margin = tolerance * min(other.abs().max().item(), 1)
        torch.testing.assert_close(row[..., :count], other[..., :count], rtol=tolerance, atol=margin)


def tolerance_across_paths(module):
    """int8 is used only on a CPU and without gradients, so the other paths differ by its rounding."""
    return 0.05 if getattr(module.spec(), "precision", None) == "int8" else 1e-3


class NotOnCpu(TorchFunctionMode):
    """Makes tensors deny being on a CPU, so that the branches for other devices give values that can be compared."""

    def __torch_function__(self, function, types, arguments=(), options=None):
        return False if function == torch.Tensor.is_cpu.__get__ else function(*arguments, **(options or {}))


@pytest.mark.parametrize("name", KINDS)
def test_the_class_is_exported_and_has_a_summary(name):
    registered = registry.resolve(KINDS[name], name)
    assert getattr(featurizers, registered.__name__) is registered
    assert issubclass(registered, AudioFeaturizer if KINDS[name] == "featurizer" else featurizers.WaveformTransform)
    assert registered.__doc__.splitlines()[0].endswith(".")


def test_shapes_columns_and_zero_padding(module, clips, batch):
    waveforms, lengths = batch(clips, padding=0.7)
    outputs, counts = run(module, waveforms, lengths)
    assert (outputs.dtype, counts.dtype) == (torch.float32, torch.int64)
    assert counts.shape == (len(clips),)
    assert 1 <= counts.min() <= counts.max() <= outputs.shape[-1]
    if isinstance(module, AudioFeaturizer):
        assert outputs.shape[:-1] == (len(clips), len(module.columns))
        assert len(set(module.columns)) == module.size
    else:
        assert outputs.shape[:-1] == (len(clips),)
    assert not any(row[..., count:].any() for row, count in zip(outputs, counts, strict=True))


def test_a_clip_gets_the_same_alone_and_in_a_batch_padded_with_garbage(module, clips, batch):
    waveforms, lengths = batch(clips, padding=torch.nan)
    outputs, counts = run(module, torch.nn.functional.pad(waveforms, (0, 3001), value=1e9), lengths)
    for index, clip in enumerate(clips):
        assert_same_clips((outputs[index, None], counts[index, None]), run(module, clip[None], first_seed=index))


def test_the_input_is_left_as_it_was(module, clips):
    waveforms, lengths = clips[0][None].clone(), torch.tensor([len(clips[0])])
    run(module, waveforms, lengths)
    assert torch.equal(waveforms[0], clips[0])
    assert lengths.item() == len(clips[0])


@pytest.mark.parametrize(
    "lengths", [[8000, 8000, 8000, 200, 1, 0], [200] * 6, [1] * 6], ids=["mixed", "200 samples", "1 sample"]
)
def test_silence_constants_and_tiny_clips_give_finite_values_and_gradients(module, clips, lengths):
    samples = clips[0][2000:][: max(lengths)]
    waveforms = torch.stack([0 * samples, 0 * samples + 0.5, *[samples] * 4])
    with torch.inference_mode():
        assert run(module, waveforms, torch.tensor(lengths))[0].isfinite().all()
    outputs, _ = run(module, waveforms.requires_grad_(), torch.tensor(lengths))
    assert outputs.isfinite().all()
    learned = [parameter for parameter in module.parameters() if parameter.requires_grad]
    assert all(gradient.isfinite().all() for gradient in torch.autograd.grad(outputs.sum(), [waveforms, *learned]))


def test_gradients_reach_the_clip_and_not_its_padding(module, clips, batch):
    waveforms, lengths = batch(clips[:3])
    expected = run(module, waveforms, lengths)
    outputs, counts = run(module, waveforms.requires_grad_(), lengths)
    assert_same_clips((outputs, counts), expected, tolerance_across_paths(module))
    (gradient,) = torch.autograd.grad(outputs.square().sum(), waveforms)
    assert gradient[0, : lengths[0]].any()
    assert not gradient[0, lengths[0] :].any()


def test_it_needs_no_values_on_the_host(module, clips, batch):
    """The meta device holds no values, so a read by the host or a tensor left on the CPU is an error."""
    outputs, counts = run(copy.deepcopy(module).to("meta"), *(tensor.to("meta") for tensor in batch(clips[::3])))
    assert outputs.is_meta
    assert counts.is_meta


def test_the_branches_for_other_devices_give_the_cpus_values(module, clips, batch):
    with NotOnCpu():
        assert not clips[0].is_cpu
        ours = run(module, *batch(clips))
    assert_same_clips(ours, run(module, *batch(clips)), tolerance_across_paths(module))


def exported(module, example):
    batch, samples = torch.export.Dim("batch"), torch.export.Dim("samples")
    return torch.export.export(module, example, dynamic_shapes=({0: batch, 1: samples}, {0: batch})).module()


def traced(module, example):
    return torch.jit.trace(module, example, check_trace=False)


@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning", "ignore:`torch.jit.trace")
@pytest.mark.parametrize("record", [exported, traced])
def test_a_graph_of_one_shape_gives_the_same_for_any_other(deterministic, record, clips, batch, speech):
    if record is traced and isinstance(deterministic, featurizers.Wav2Vec2Encoder):
        pytest.skip("torch.jit.trace asks a transformers model for its parameters' device, and a frozen one has none")
    graph = record(deterministic, batch([clips[0], clips[2][:17_001]]))
    # Clips of many frames and of less than one, and lengths that every hop divides or none.
    for others in ([speech(4.16), *clips[1::2]], [clips[0][:5003]], [clips[3][:1], clips[3][:0]]):
        inputs = batch(others, padding=0.7)
        with torch.no_grad(), torch.jit.optimized_execution(False):
            ours, expected = graph(*inputs), deterministic(*inputs)
        assert ours[0].shape == expected[0].shape or getattr(deterministic, "pooling", None) == "none"
        assert_same_clips(ours, expected, tolerance_across_paths(deterministic))


def test_it_compiles_to_one_graph(deterministic, clips, batch):
    torch.compiler.reset()
    ours = torch.compile(deterministic, fullgraph=True, backend="eager")(*batch(clips, padding=0.7))
    assert_same_clips(ours, deterministic(*batch(clips)), tolerance_across_paths(deterministic))


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
def test_cuda_gives_the_cpus_values_without_waiting_for_the_host(module, clips, batch):
    on_gpu = copy.deepcopy(module).cuda()
    waveforms, lengths = (tensor.cuda() for tensor in batch(clips))
    run(on_gpu, waveforms, lengths)  # Plans and cached kernels are made on first use.
    torch.cuda.set_sync_debug_mode("error")
    try:
        ours = run(on_gpu, waveforms.requires_grad_(), lengths)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert_same_clips(ours, run(module, *batch(clips)), max(tolerance_across_paths(module), 1e-2))
    assert torch.autograd.grad(ours[0].sum(), waveforms)[0].isfinite().all()


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_half_precision_input_is_computed_in_float32_under_autocast(module, clips, dtype):
    waveforms = clips[0][None].to(dtype)
    with torch.autocast("cpu", dtype):
        outputs, _ = run(module, waveforms)
    torch.testing.assert_close(outputs, run(module, waveforms.float())[0])


def test_its_spec_and_weights_build_it_again(module, clips):
    trained = copy.deepcopy(module)
    for parameter in trained.parameters():
        parameter.data *= 1.01
    trained.load_state_dict(trained.state_dict())  # A VAE's spec names the weights that it last loaded.
    spec = trained.spec()
    loaded = type(spec).model_validate_json(spec.model_dump_json()).build()
    loaded.load_state_dict(safetensors.torch.load(safetensors.torch.save(trained.state_dict())))
    assert loaded.spec() == spec
    assert torch.equal(run(loaded, clips[0][None])[0], run(trained, clips[0][None])[0])


def test_wrong_shapes_and_types_are_named(module):
    mistakes = [
        ((torch.zeros(400),), r"\[batch, samples\], not \[400\]"),
        ((torch.zeros(1, 2, 400),), r"\[batch, samples\], not \[1, 2, 400\]"),
        ((torch.zeros(1, 0),), r"not \[1, 0\]"),
        ((torch.zeros(1, 400, dtype=torch.int16),), "floating-point samples .* not torch.int16"),
        ((torch.zeros(1, 400).numpy(),), "takes a tensor, not ndarray"),
        ((torch.zeros(2, 400), torch.tensor([400])), r"lengths .* shape \[2\]"),
        ((torch.zeros(1, 400), torch.tensor([1.0])), "lengths as an integer tensor"),
    ]
    for arguments, message in mistakes:
        with pytest.raises(FeaturizerError, match=message):
            module(*arguments)


def test_it_takes_and_gives_tensors_on_mps_which_has_no_float64(module, clips, batch, request):
    moved, inputs = copy.deepcopy(module), batch(clips[:1])
    mps = request.getfixturevalue("mps")
    assert all(part.is_mps for part in run(moved.to(mps), *(part.to(mps) for part in inputs)))
