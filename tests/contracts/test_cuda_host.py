"""The host model of a GPU finds planted faults, and the report counts what it says."""

import subprocess
import sys

import pytest
import torch

import evox_ops
from tests.support.checks import ROOT
from tests.support.cuda_host import model, sass

pytestmark = [pytest.mark.quick, pytest.mark.kernels, pytest.mark.cuda_plans]

on_the_host = pytest.mark.skipif(not model.IS_LOADED, reason="needs the host model")


@on_the_host
@pytest.mark.parametrize(
    ("fault", "error"),
    [
        ("early_return", "thread 32 has returned"),
        ("other_barrier", "waits at the barrier"),
        ("missed_shuffle", "but thread 5 waits at the ballot"),
        ("missed_ballot", "waits at the ballot"),
    ],
)
def test_waiting_for_a_thread_that_never_comes_is_an_error(fault, error):
    message = model.run_fault(fault)
    assert "would hang" in message
    assert error in message
    assert model.run_fault("none") == ""


@pytest.mark.skipif(not model.CHECKS_RACES, reason="needs ThreadSanitizer")
@pytest.mark.parametrize("fault", ["shuffle_for_barrier", "blocks_overlap", "threads_overlap"])
def test_races_are_found(fault):
    script = f"from tests.support.cuda_host import model; model.run_fault({fault!r})"
    run = subprocess.run(
        [sys.executable, "-c", script], cwd=ROOT, capture_output=True, text=True, check=False
    )
    assert run.returncode != 0
    assert "data race" in run.stderr
    assert "faults.cpp" in run.stderr


@on_the_host
@pytest.mark.parametrize("window", [17, 250, 1000, 2048])
def test_a_wide_window_reads_its_input_at_most_twice(window):
    """Each thread reads one element for each of its rounds."""
    x = torch.empty(2**20)
    (launch,) = model.trace(lambda: evox_ops.reduce_window(x, 0, "max", [window])).launches
    assert x.numel() <= launch.threads * launch.rounds <= 2 * x.numel()


LISTING = """
        /*0000*/                   S2R R0, SR_TID.X ;
        /*0010*/              @P0 BRA `(.L_x_0) ;
        /*0020*/                   CALL.REL.NOINC `($callee) ;
.L_x_0:
        /*0030*/                   {body} ;
        /*0040*/              @P1 BRA `(.L_x_1) ;
        /*0050*/                   FADD R1, R1, R2 ;
.L_x_1:
        /*0060*/              @P2 BRA `(.L_x_0) ;
        /*0070*/                   EXIT ;
$callee:
        /*0080*/                   MUFU.RCP R1, R1 ;
        /*0090*/                   RET.REL.NODEC R4 `(kernel) ;
.L_x_2:
        /*00a0*/                   BRA `(.L_x_2);
"""


@pytest.mark.parametrize(
    ("body", "rounds", "expected"),
    [("LDG.E R2, [R4]", 10, 46), ("LDG.E R2, [R4]", 0, None), ("LDC R2, c[0x0][R4]", 10, 10)],
)
def test_longest_path_through_calls_branches_and_loops(body, rounds, expected):
    assert sass.longest_path(sass.parse(LISTING.format(body=body)), rounds) == expected


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("LDG.E.U8 R2, desc[UR4][R4.64]", 1),
        ("LDG.E.S16 R2, desc[UR4][R4.64]", 2),
        ("LDG.E.LTC128B R2, desc[UR4][R4.64]", 4),
        ("LDG.E.128.CONSTANT R8, desc[UR4][R4.64]", 16),
        ("LDS.128 R8, [R4]", 0),
    ],
)
def test_widest_load_is_from_global_memory_and_in_no_call(body, expected):
    listing = LISTING.format(body=body).replace("MUFU.RCP R1, R1", "LDG.E.64 R2, [R4]")
    assert sass.widest_load(sass.parse(listing)) == expected


def test_threads_are_those_of_the_largest_launch_with_a_name():
    launches = [("Pack<float>", 900), ("Fold<Rows>", 512), ("Fold<Parts>", 256)]
    trace = model.Trace([model.Launch(name, threads, 0) for name, threads in launches])
    assert [trace.threads_in(name) for name in ("", "Fold", "Parts", "Scan")] == [900, 512, 256, 0]
