"""Small runs of rules, which need no TensorFlow, and a browser to open their reports in."""

import shutil

import pytest

import kerasrl_fx
from kerasrl_fx import Strategy

NASTY = '=<img src=x onerror=alert(1)></script> & "co"'


def bars(pair, seed=0, scale=1):
    prices = kerasrl_fx.synthetic_bars(45, seed=seed) * scale
    prices.attrs["pair"] = pair
    return prices


@pytest.fixture(scope="session")
def sweep(tmp_path_factory):
    """Its folder. The rule with the nasty name does not trade before February."""
    folder = tmp_path_factory.mktemp("sweep")
    late = Strategy.from_positions(
        lambda bars: (bars.index >= "2024-02-01") * (bars.index.hour % 2 - 0.5) * 2, name=NASTY
    )
    kerasrl_fx.run(
        bars("USDJPY"), ["ma-cross", late], fast=[5, 20], train_days=5, timeframe="15min", folds="all", out=folder
    )
    return folder


@pytest.fixture(scope="session")
def basket(tmp_path_factory):
    folder, pairs = tmp_path_factory.mktemp("basket"), [bars("USDJPY"), bars("EURUSD", seed=1, scale=0.01)]
    options = {"currency": "USD", "train_days": 25, "test_days": 10, "folds": "all", "seeds": 2}
    kerasrl_fx.run(pairs, ["planner+validated", "rsi"], timeframe="15min", out=folder, progress=False, **options)
    return folder


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium") or shutil.which("chromium-browser") or pytest.skip("Chromium is not installed")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-gpu", "--disable-quic"])
