"""`torch.onnx.export`: a model gives the references' answers in ONNX Runtime, or is refused."""

import copy
import functools
import importlib
import io
import re
import statistics
import traceback
from decimal import Decimal
from fractions import Fraction
from math import inf, log, nan

import pytest
import torch
from torch.export import Dim

import evox_ops
from tests.families.window.table import Geometry, window_sample
from tests.support.checks import Match, run_python
from tests.support.exporting import (
    TRACED_ROWS,
    Calls,
    batched_cases,
    check_outputs,
    export,
    inputs_of,
)
from tests.support.table import OPERATORS
from tests.support.tensors import Maker, ordinary, special

onnxruntime = pytest.importorskip("onnxruntime")

ROWS = {str(op): op for op in OPERATORS if not op.is_alias}
REFUSING = [name for name, op in ROWS.items() if op.onnx_refuses]
FAMILIES = sorted({op.family for op in ROWS.values() if op.default_dtype not in op.onnx_refuses})


@pytest.fixture(scope="module", autouse=True)
def parse_torchs_translations_once():
    """The exporter would spend over a second on them in each export."""
    registry = importlib.import_module("torch.onnx._internal.exporter._registration").ONNXRegistry
    parse = functools.cache(registry.from_torchlib)

    def fresh_copy(*args, **options):
        fresh = copy.copy(parse(*args, **options))
        fresh.functions = {target: list(each) for target, each in fresh.functions.items()}
        return fresh

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(registry, "from_torchlib", staticmethod(fresh_copy))
        yield


def to_onnx(program, translations=True, optimize=False):
    """The optimiser is slow, so only some tests run it."""
    return torch.onnx.export(
        program,
        custom_translation_table=evox_ops.onnx_translations() if translations else None,
        optimize=optimize,
        verbose=False,
    ).model_proto


def in_runtime(model):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)

    def run(*inputs):
        feed = {i.name: x.numpy() for i, x in zip(session.get_inputs(), inputs, strict=True)}
        return [torch.from_numpy(output) for output in session.run(None, feed)]

    return run


def check(run, cases, rows=TRACED_ROWS):
    # ONNX Runtime's Where turns -0 into +0.
    check_outputs(run(*inputs_of(cases, rows)), cases, closest=Match.UP_TO_ZERO_SIGN)


def exportable(family, dtype=None):
    return [
        op
        for op in ROWS.values()
        if op.family == family and (dtype or op.default_dtype) in {*op.dtypes} - {*op.onnx_refuses}
    ]


@pytest.mark.parametrize("family", FAMILIES)
def test_any_batch_size_with_nan_infinity_and_ties(family):
    operators = exportable(family)
    program = export(batched_cases(operators, TRACED_ROWS), Dim("rows"))
    run = in_runtime(to_onnx(program, optimize=family != "window"))  # There it is slow.
    for rows in [1, 2, 7, 67]:
        for values in (ordinary, special):
            check(run, batched_cases(operators, rows, values), rows)


@pytest.mark.parametrize("family", FAMILIES)
def test_options_and_dtypes(family):
    """A few of each operator's small samples, in each of some dtypes."""
    cases = []
    for dtype in [torch.int64, torch.float64, torch.uint8, torch.float16, torch.uint32]:
        for op in exportable(family, dtype):
            make = Maker(dtype, values=(ordinary, special), seed=len(cases))
            small = list(op.samples.small(make))
            cases += [(op, sample) for sample in make.random.sample(small, 2)]
    check(in_runtime(to_onnx(export(cases))), cases)


def test_reductions_and_sorts_at_their_limits():
    huge = torch.full((2, 3), 1.5e308, dtype=torch.float64)
    wrapping = torch.tensor([[2**62 + 1, 2**62 + 3, 2**53 + 1], [2**53 + 1, 2**53, 2**31]])
    around_2_to_31 = torch.arange(-16, 16).view(2, 16) * 2**28
    rows = torch.tensor([[nan, nan, nan], [nan, -inf, -inf], [inf, nan, inf], [-inf, -inf, -inf]])
    samples = [
        ("reduce.log_sum_exp", huge, "log_sum_exp", 1),
        ("reduce.log_sum_exp", rows, "log_sum_exp", 1),
        *[(f"reduce.{name}", wrapping, name, 1) for name in ["sum", "sum_square", "max", "argmin"]],
        *[(f"reduce.{name}", rows, name, [0, 1]) for name in ["argmax", "min"]],
        *[(f"reduce.{name}", rows[:, :0], name, 1) for name in ["average", "max", "log_sum_exp"]],
        *[(name, x) for name in ["nanmin", "nanmax"] for x in (rows, rows[0, 0], rows > 0)],
        ("reduce.min", rows[:, :0].to(torch.int16), "min", 1),
        ("lexsort", [rows, rows > 0], 0),
        ("lexsort", [wrapping]),
        ("maximum", rows, rows > 0),
        ("reduce_window.xor", rows > 0, False, "xor", [2, 2]),
        *[("lexsort", [rows[:0]], dim) for dim in (0, 1)],
        *[(f"reduce.{name}", around_2_to_31, name, 1) for name in ["max", "argmin"]],
    ]
    cases = [(ROWS[name], tuple(sample)) for name, *sample in samples]
    check(in_runtime(to_onnx(export(cases))), cases)


def test_l2_and_average_stay_in_range():
    x = torch.tensor([[1e308, 1e308], [3e-200, 4e-200]], dtype=torch.float64)
    cases = [(ROWS[f"reduce.{name}"], (x, name, 1)) for name in ["l2", "average"]]
    l2, average = in_runtime(to_onnx(export(cases)))(*inputs_of(cases))
    assert l2.tolist() == pytest.approx([2**0.5 * 1e308, 5e-200], rel=1e-12, abs=0)
    assert average.tolist() == pytest.approx([1e308, 3.5e-200], rel=1e-12, abs=0)


class Function(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function
        self.register_buffer("tiny", torch.tensor(1e-9, dtype=torch.float64))
        self.eval()

    def forward(self, *inputs):
        return self.function(self, *inputs)


def exported_outputs(function, *inputs, **options):
    """Of `function(module, *inputs)`, with the exporter's defaults."""
    model = torch.onnx.export(Function(function), inputs, verbose=False, **options).model_proto
    return in_runtime(model)(*inputs)


def test_numbers_keep_every_digit_with_the_exporters_defaults():
    floats = [0.1, 1e-300, 5e-324, 1.7976931348623157e308, 1 + 2**-52]
    many = [i / 7 for i in range(1, 10)]

    def function(_, zeros, label):
        return [
            evox_ops.clamp(zeros, 0.1, 1),
            *(evox_ops.maximum(zeros, number) for number in floats),
            evox_ops.minimum(zeros, -(2**24) - 1),
            torch.vmap(evox_ops.maximum, (0, None))(zeros, 0.3),
            evox_ops.switch(label, [zeros, 0.7]),
            evox_ops.switch(label, [zeros, *many]),
            evox_ops.maximum(label, 2**60 + 1),
            evox_ops.switch(label, [label, -(2**62) - 1]),
        ]

    outputs = exported_outputs(function, torch.zeros(2).double(), torch.ones(2).long())
    expected = [0.1, *floats, -(2**24) - 1, 0.3, 0.7, 1 / 7, 2**60 + 1, -(2**62) - 1]
    assert [x.tolist() for x in outputs] == [[number] * 2 for number in expected]


@pytest.mark.parametrize("window", [2, 11], ids=["small, with no table", "wide"])
def test_optimisers_keep_an_init_value_near_the_identity(window):
    terms, factors = [1e-9, -1e-300], [1.000001, 1 - 2**-53]

    def function(module, zeros, ones):
        return [
            *(evox_ops.reduce_window(zeros, term, "add", [window]) for term in terms),
            *(evox_ops.reduce_window(ones, factor, "mul", [window]) for factor in factors),
            evox_ops.reduce_window(zeros, module.tiny, "add", [window]),
            evox_ops.reduce_window(zeros.float(), 2.0**-30, "add", [window]),
            evox_ops.reduce_window(zeros, 0.1, "max", [window]),
        ]

    table = evox_ops.onnx_translations() if window > 9 else None
    zeros = torch.zeros(window, dtype=torch.float64)
    outputs = exported_outputs(function, zeros, zeros + 1, custom_translation_table=table)
    assert [x.item() for x in outputs] == [*terms, *factors, 1e-9, 2.0**-30, 0.1]


def test_optimisers_keep_the_init_value_of_a_callable():
    def function(_, ones):
        return evox_ops.reduce_window(ones, 1 + 1e-9, lambda a, b: a * b, [2])

    table = evox_ops.onnx_translations()
    (output,) = exported_outputs(function, torch.ones(2).double(), custom_translation_table=table)
    assert output.item() == 1 + 1e-9


def test_means_stay_among_their_numbers_and_log_sum_in_range():
    def function(_, x, with_gaps, narrow):
        return [
            evox_ops.reduce(x, "mean", 1),
            evox_ops.reduce(with_gaps, "mean", 1, skip_nan=True),
            evox_ops.rolling(with_gaps, "mean", 4, min_count=3)[:, -1],
            evox_ops.reduce(x[1], "log_sum"),
            evox_ops.reduce(narrow, "log_sum"),
        ]

    rows = [[0.1] * 3, [1.7e308] * 3, [5e-324] * 3, [-0.7] * 3, [-1, -6, 7], [1e308, 1e308, -inf]]
    x = torch.tensor(rows, dtype=torch.float64)
    inputs = x, torch.constant_pad_nd(x, [1, 0], nan), torch.tensor([3e38, 3e38])
    *means, wide, narrow = exported_outputs(
        function, *inputs, custom_translation_table=evox_ops.onnx_translations()
    )
    assert [mean.tolist() for mean in means] == [[0.1, 1.7e308, 5e-324, -0.7, 0, -inf]] * 3
    assert wide.item() == pytest.approx(log(3) + log(1.7e308), rel=1e-15)
    assert narrow.item() == pytest.approx(log(6e38), rel=1e-7)


@pytest.mark.parametrize("function", ["var", "std"])
def test_rolling_spreads_keep_their_digits_and_range(function):
    noise = torch.tensor([0.0, 3, 1, 1, nan, 7, 2], dtype=torch.float64)
    stretches = [noise + 2**50, noise * 2e307, noise * 1e-150, noise * 1e-320, noise * 0 + 1e300]
    stretches += [noise.where(noise != 3, outlier) for outlier in (1e200, inf)]
    integers = torch.tensor([2**63 - 1, 2**63 - 4, 2**63 - 2, -(2**63), 1 - 2**63, 3 - 2**63])
    inputs = torch.cat(stretches), noise.float() + 2**23, integers

    def spreads(_, *lines):
        return [evox_ops.rolling(x, function, 3, min_count=2) for x in lines]

    def exact(window):
        numbers = [Fraction(x) if abs(x) < inf else x for x in window if x == x]
        if len(numbers) < 2 or inf in numbers:
            return nan
        variance = statistics.variance(numbers)
        variance = Decimal(variance.numerator) / variance.denominator
        return float(variance if function == "var" else variance.sqrt())

    table = evox_ops.onnx_translations()
    outputs = exported_outputs(spreads, *inputs, custom_translation_table=table)
    for x, output in zip(inputs, outputs, strict=True):
        expected = [exact(x[max(end - 2, 0) : end + 1].tolist()) for end in range(len(x))]
        ratio = 8 * torch.finfo(output.dtype).eps
        assert output.tolist() == pytest.approx(expected, rel=ratio, abs=5e-324, nan_ok=True)


def test_windows_that_shrink_the_batch():
    """ONNX drops the program's guards, so even batches that those refuse must come out right."""

    def cases_of(rows):
        make = Maker(values=special)
        return [
            (ROWS["reduce_window.max"], window_sample(make, "max", geometry))
            for window in (3, 11)
            for stride, padding in [(1, "VALID"), (2, "VALID"), (3, "SAME"), (4, "SAME")]
            for geometry in [Geometry([rows, 2], [window, 1], [stride, 1], padding)]
        ]

    run = in_runtime(to_onnx(export(cases_of(TRACED_ROWS), Dim.DYNAMIC)))
    for rows in range(16):
        check(run, cases_of(rows), rows)


def test_window_with_a_callable():
    def cases_of(rows):
        x = Maker()(rows, 5)
        return [(ROWS["reduce_window.add"], (x, 1, lambda a, b: a / 2 + b, [2, 3], None, "SAME"))]

    run = in_runtime(to_onnx(export(cases_of(TRACED_ROWS), Dim("rows"))))
    for rows in [1, 7]:
        check(run, cases_of(rows), rows)


def test_elementwise_operators_and_small_windows_of_float32_need_no_translations():
    operators = [*exportable("elementwise"), ROWS["reduce_window.add"], ROWS["reduce_window.fmin"]]
    cases = [(op, op.samples.typical(Maker(values=special), 7, 5)) for op in operators]
    check(in_runtime(to_onnx(export(cases), translations=False)), cases)


def typical(name, dtype=None):
    op = ROWS[name]
    return [(op, op.samples.typical(Maker(dtype or op.default_dtype), 3, 4))]


def refusal_of(program, translations=True):
    """The messages of the exporter's error and of its causes, with none of the source code."""
    with pytest.raises(torch.onnx.OnnxExporterError) as refusal:
        to_onnx(program, translations)
    error, messages = refusal.value, []
    while error is not None:
        messages += traceback.format_exception_only(error)
        error = error.__cause__
    return "".join(messages)


@pytest.mark.parametrize("name", REFUSING)
def test_row_with_no_translation_is_refused_by_name(name):
    op = ROWS[name]
    dtype = op.default_dtype if op.default_dtype in op.onnx_refuses else op.onnx_refuses[-1]
    ours = rf"evox_ops\.{op.name}: .*\b{op.variant}\b"
    exporters = rf"No ONNX function.*evox_ops\._?{op.name}\b"
    assert re.search(ours if op.variant else exporters, refusal_of(export(typical(name, dtype))))


def test_reduction_is_refused_without_the_translations():
    refusal = refusal_of(export(typical("nanmin")), translations=False)
    assert re.search(r"No ONNX function.*evox_ops\._reduce", refusal)


@pytest.mark.parametrize(
    ("name", "sample", "problem"),
    [
        ("reduce.multiply", (torch.arange(4), "multiply"), "input has an integer"),
        ("lexsort", ([torch.ones(4, dtype=torch.uint64)],), "dtype uint64"),
        ("reduce_window.max", (torch.arange(4), torch.tensor(nan), "max", [2]), "init_value has"),
        ("reduce_window.max", (torch.ones(99), 0, "max", [TRACED_ROWS]), "window is dynamic"),
    ],
)
def test_inexact_translation_is_refused(name, sample, problem):
    assert problem in refusal_of(export([(ROWS[name], sample)], Dim.AUTO))


def test_the_torchscript_exporter_refuses():
    cases = typical("clamp")
    with pytest.raises(torch.onnx.errors.UnsupportedOperatorError, match="evox_ops::clamp"):
        torch.onnx.export(Calls(cases), inputs_of(cases), io.BytesIO(), dynamo=False)


def test_onnx_is_not_imported_before_an_export():
    script = "import evox_ops, sys; evox_ops.onnx_translations(); print(*sys.modules)"
    assert not [name for name in run_python("-c", script).split() if name.startswith("onnx")]
