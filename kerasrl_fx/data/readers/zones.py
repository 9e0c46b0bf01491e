"""Which clock some files' stamps are on: by their own offsets, by `tz=`, by the vendor's rule or by the weekends."""

import numpy as np

from kerasrl_fx.data import clock
from kerasrl_fx.data.readers.quotes import Quotes


def move_to_utc(parts: list[Quotes], tz: str | None, are_real: bool) -> list[str]:
    """Returns how each clock was found. Only real prices must keep the market's week."""
    labelled = [part for part in parts if part.in_utc is not None]
    if labelled and not _labels_hold(labelled, tz if len(labelled) == len(parts) else None, are_real):
        for part in labelled:
            part.in_utc = part.hint = None
    found = ["from the stamps" for part in parts if part.in_utc is not None]
    # A file a day shows no weekend, but all of them together do.
    for hint in dict.fromkeys(part.hint for part in parts if part.in_utc is None):
        group = [part for part in parts if part.in_utc is None and part.hint == hint]
        local = np.sort(np.concatenate([part.times for part in group]), kind="stable")
        if tz is None and not (local[:100] % clock.DAY).any() and not (local % clock.DAY).any():
            found.append("dates only")
            continue
        zone = tz or clock.find_clock(local, hint)
        if zone is None:
            raise ValueError(
                f"{group[0].name}: the stamps have no time zone that the weekends in the data bear out. Pass tz= "
                f'(--tz), such as "UTC", "Asia/Tokyo" or, for most MetaTrader servers, "{clock.METATRADER}".'
            )
        if tz and are_real and clock.weekends_contradict(local, tz, by=30 * clock.MINUTE):
            better = clock.find_clock(local, None)
            raise ValueError(
                f"{group[0].name}: the weekends contradict tz={tz!r}, on which the week would not close and open at "
                "17:00 New York." + (f" They fit tz={better!r}." if better else "")
            )
        how = "from the header or the vendor's rule" if hint and zone == hint.clock else "from the weekly open"
        found.append(f"{zone}, {'as given' if tz else how}")
        for part in group:
            part.times = clock.to_utc(part.times, zone)
    for part in parts:
        part.times = part.times if part.in_utc is None else part.in_utc
    return found


def _labels_hold(parts: list[Quotes], tz: str | None, are_real: bool) -> bool:
    """Whether the offsets in the stamps are to be believed. A server's time is often labelled UTC."""
    local = np.concatenate([part.times for part in parts])
    utc = np.concatenate([part.in_utc for part in parts if part.in_utc is not None])
    if are_real and clock.weekends_contradict(np.sort(utc, kind="stable")):
        return False
    if tz is None or np.mean(clock.to_utc(local, tz) == utc) > 0.99:
        return True
    if (local != utc).any():
        raise ValueError(f"{parts[0].name}: the stamps carry their own offsets, which are not tz={tz!r}. Leave it out.")
    return False
