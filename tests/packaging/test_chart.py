"""The benchmark's chart, and the command line that draws it."""

import sys
from xml.etree import ElementTree

import pytest

from benchmarks import chart, machine, report
from benchmarks.__main__ import main
from benchmarks.measure import Comparison, Result

MACHINE = {
    "cpu": "A <CPU> & more",
    "gpu": None,
    "threads": 1,
    "instruction_set": "AVX2",
    "versions": {"torch": "2.13.0"},
}
TIMES = "\N{MULTIPLICATION SIGN}"


def versus(peer, ratio, target=1, verdict="met"):
    return Comparison(peer, ratio, ratio, target, verdict)


def result(name, *comparisons):
    return Result(name, "cpu", 1.0, list(comparisons))


YARDSTICK = Comparison("x.sum()", 0.5, 0.5, 0.4, "met", is_yardstick=True)
RESULTS = [
    result("slow", versus("torch.clamp", 0.1)),
    result("sum", YARDSTICK, versus("jax.jit", 10, None), versus("torch.sum", 100)),
    result("a < b & c", versus("EvoX", 1000)),
]


def find(svg, tag):
    return ElementTree.fromstring(svg).findall(f"{{*}}{tag}")


def labels(svg):
    return [text.text for text in find(svg, "text")]


def run(monkeypatch, *arguments):
    monkeypatch.setattr(sys, "argv", ["benchmarks", *map(str, arguments)])
    return main()


def test_bars_run_from_one_to_the_ratio_on_a_logarithmic_axis():
    svg = chart.draw(MACHINE, RESULTS)
    ticks = {
        text.text.removesuffix(TIMES): int(text.get("x"))
        for text in find(svg, "text")
        if text.get("text-anchor") == "middle"
    }
    assert list(ticks) == ["0.1", "1", "10", "100", "1000"]
    assert ticks["1000"] - ticks["100"] == pytest.approx(ticks["1"] - ticks["0.1"], abs=1)
    assert [
        (bar.get("class"), int(bar.get("x")), int(bar.get("x")) + int(bar.get("width")))
        for bar in find(svg, "rect")[1:]
    ] == [
        ("slower", ticks["0.1"], ticks["1"]),
        ("faster", ticks["1"], ticks["10"]),
        ("faster", ticks["1"], ticks["1000"]),
    ]
    assert int(find(svg, "circle")[0].get("cx")) == ticks["100"]


def test_each_row_names_its_case_and_fastest_peer():
    text = "|".join(labels(chart.draw(MACHINE, RESULTS))).replace(TIMES, "x")
    assert "slow|0.100x|torch.clamp|sum|10.0x|jax.jit|a < b & c|1000x|EvoX" in text
    assert text.endswith("a slower peer")
    assert MACHINE["cpu"] in text


def test_rows_that_were_skipped_or_wrong_are_left_out():
    wrong = result("wrong", versus("torch.sum", 50, verdict="results differ"))
    others = [wrong, Result("skipped", "cpu"), Result("raised", "cpu", error="ValueError")]
    assert chart.draw(MACHINE, RESULTS + others) == chart.draw(MACHINE, RESULTS)
    with pytest.raises(ValueError, match="no row has a ratio"):
        chart.draw(MACHINE, others)


def test_saved_run_draws_the_same_bytes(tmp_path, monkeypatch, set_num_threads):
    monkeypatch.setattr(machine, "prepare", lambda *_: None)  # It would change the environment.
    saved, first, second = tmp_path / "run.json", tmp_path / "first.svg", tmp_path / "second.svg"
    measuring = ["clamp 100x10", "--seconds", 0.001, "--json", saved]
    assert run(monkeypatch, *measuring, "--chart", first) == 0
    assert run(monkeypatch, "--load", saved, "--chart", second) == 0
    assert "clamp 100x10" in labels(first.read_bytes())
    assert first.read_bytes() == second.read_bytes()


def test_words_choose_among_saved_rows(tmp_path, monkeypatch):
    saved, drawn = tmp_path / "run.json", tmp_path / "chart.svg"
    report.write_json(saved, MACHINE, RESULTS)
    assert run(monkeypatch, "--load", saved, "--chart", drawn, "slow", "sum") == 0
    assert drawn.read_text("utf-8") == chart.draw(MACHINE, RESULTS[:2])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--load run.json", "needs --chart"),
        ("--load absent.json --chart a.svg", "absent.json"),
        ("--load other.json --chart a.svg", "not written by --json"),
        ("--load run.json --chart a.svg absent", "no row has a ratio"),
        ("--chart absent/a.svg", "not a file in a directory"),
        ("--chart a.png", "does not end in .svg"),
    ],
)
def test_refusal(arguments, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    report.write_json(tmp_path / "run.json", MACHINE, RESULTS)
    (tmp_path / "other.json").write_text("[1]")
    with pytest.raises(SystemExit, match="2"):
        run(monkeypatch, *arguments.split())
    assert message in capsys.readouterr().err
    assert not list(tmp_path.glob("a.*"))
