"""The Python samples in the manual run, and their assertions hold."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = ["README.md", "docs/operators.md", "docs/recipes.md"]


@pytest.mark.parametrize("page", PAGES)
def test_samples_run(page):
    samples = re.findall(r"^```python\n(.*?)^```$", (ROOT / page).read_text("utf-8"), re.S | re.M)
    assert samples
    namespace = {}
    for number, sample in enumerate(samples, 1):
        exec(compile(sample, f"{page}, sample {number}", "exec"), namespace)
