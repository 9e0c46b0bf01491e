"""Currency pairs and their pip sizes."""

import re

_CURRENCIES = (
    "USD|EUR|JPY|GBP|AUD|NZD|CAD|CHF|CNH|CNY|HKD|SGD|SEK|NOK|DKK|PLN|CZK|HUF|TRY|ZAR|MXN|ILS|THB|INR|KRW|BRL|RUB"
)
_PAIR = re.compile(rf"(?<![A-Z])({_CURRENCIES}|XAU|XAG|BTC|ETH)[/_\-. ]?({_CURRENCIES})")
_YAHOO_DOLLAR_PAIR = re.compile(rf"(?<![A-Z])({_CURRENCIES})=X")


def find_pairs(text: str) -> set[str]:
    """The pairs that a file name or a title mentions."""
    text = text.upper()
    pairs = {base + quote for base, quote in _PAIR.findall(text) if base != quote}
    return pairs or {"USD" + quote for quote in _YAHOO_DOLLAR_PAIR.findall(text)}


def normal_name(pair: str) -> str:
    """Any spelling, such as usd/jpy, as USDJPY."""
    return min(find_pairs(pair), default=pair.strip().upper())


def is_currency_pair(pair: str) -> bool:
    return bool(re.fullmatch(f"({_CURRENCIES}){{2}}", pair))


def pip_size(pair: str) -> float:
    if not is_currency_pair(pair):
        raise ValueError(f"The pip size of {pair!r} is not known. Pass pip_size= (--pip-size).")
    return 0.01 if pair.endswith("JPY") else 0.0001
