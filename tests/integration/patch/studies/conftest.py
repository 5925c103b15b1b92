import pytest


@pytest.fixture(autouse=True)
def with_few_samples(monkeypatch):
    """SIBEA would draw a million in each generation."""
    monkeypatch.setattr("evox_ops._evox.evomo_only.sibea._SAMPLES", 2000)
