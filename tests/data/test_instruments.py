import pytest

from kerasrl_fx.data.instruments import instrument


@pytest.mark.parametrize(
    ("pair", "pip", "spread", "lot", "triple"),
    [
        ("usd/jpy", 0.01, 1.4, 1000, 2),
        ("GBPNZD", 0.0001, 5.8, 1000, 2),
        ("GBPCHF", 0.0001, None, 1000, 2),
        ("EURHUF", 0.01, None, 1000, 2),
        ("USDTHB", 0.01, None, 1000, 2),
        ("HKDJPY", 0.0001, None, 1000, 2),
        ("USDCAD", 0.0001, 1.9, 1000, 3),
        ("EURCAD", 0.0001, 2.5, 1000, 2),
        ("XAU_USD", 0.01, 50, 1, 2),
    ],
)
def test_conventions(pair, pip, spread, lot, triple):
    found = instrument(pair)
    assert (found.pip, found.spread_pips, found.lot_size, found.triple_swap_day) == (pip, spread, lot, triple)


@pytest.mark.parametrize("pair", ["USDKRW", "BTCUSD", "XAUJPY", "JPYUSD", "USDUSD", "SPX500", ""])
def test_unknown_conventions_are_not_guessed(pair):
    assert instrument(pair) is None


@pytest.mark.parametrize(
    ("pair", "extremes", "others"),
    [
        ("USDJPY", (75.5, 358), (1.1, 1350, 81201)),
        ("EURUSD", (0.82, 1.6), (110, 11, 0.11)),
        ("GBPJPY", (117, 860), (1.3, 164338)),
        ("XAUUSD", (35, 4400), (1.3, 128_000)),
    ],
)
def test_decades_of_prices_fit_and_other_scales_do_not(pair, extremes, others):
    assert all(map(instrument(pair).fits, extremes))
    assert not any(map(instrument(pair).fits, others))
