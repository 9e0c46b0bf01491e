"""The names of currency pairs, in any spelling."""

import re

_CURRENCIES = (
    "USD|EUR|JPY|GBP|AUD|NZD|CAD|CHF|CNH|CNY|HKD|SGD|SEK|NOK|DKK|PLN|CZK|HUF|TRY|ZAR|MXN|ILS|THB|INR|KRW|BRL|RUB"
)
_PAIR = re.compile(rf"(?<![A-Z])({_CURRENCIES}|XAU|XAG|BTC|ETH)[/_\-. ]?({_CURRENCIES})")
_YAHOO_DOLLAR_PAIR = re.compile(rf"(?<![A-Z])({_CURRENCIES})=X")
# FRED names a daily rate by two countries, the quote's first: DEXJPUS is yen to the dollar.
_FRED_COUNTRIES = {
    "US": "USD", "EU": "EUR", "JP": "JPY", "UK": "GBP", "AL": "AUD", "NZ": "NZD", "CA": "CAD", "SZ": "CHF", "CH": "CNY",
    "HK": "HKD", "SI": "SGD", "SD": "SEK", "NO": "NOK", "DN": "DKK", "SF": "ZAR", "MX": "MXN", "TH": "THB", "IN": "INR",
    "KO": "KRW", "BZ": "BRL",
}  # fmt: skip
_FRED_PAIR = re.compile("DEX" + f"({'|'.join(_FRED_COUNTRIES)})" * 2)


def find_pairs(text: str) -> set[str]:
    """The pairs that a file name or a title mentions."""
    text = text.upper()
    pairs = {base + quote for base, quote in _PAIR.findall(text) if base != quote}
    pairs |= {_FRED_COUNTRIES[base] + _FRED_COUNTRIES[quote] for quote, base in _FRED_PAIR.findall(text)}
    return pairs or {"USD" + quote for quote in _YAHOO_DOLLAR_PAIR.findall(text)}


def normal_name(pair: str) -> str:
    """Any spelling, such as usd/jpy, as USDJPY."""
    return min(find_pairs(pair), default=pair.strip().upper())


def is_currency(name: str) -> bool:
    return name in _CURRENCIES.split("|")
