"""What the name of a variable, a column or an axis says about it."""

import re

_UNIT = re.compile(r"\s*[(\[/].*")
_AXES = (
    r"x[sxc]?|x?[ _.-]?(grid|coord(inate)?s?|pos(itions?)?|mesh|nodes)|x[ _.-]?(values|axis)"
    r"|arc[ _]length|lon(gitude)?",
    r"y[syc]?|y[ _.-]?(grid|coord(inate)?s?)|lat(itude)?",
    r"z[szc]?|z[ _.-]?(grid|coord(inate)?s?)",
)
_STEPS = r"((\w+_)?time_?(step)?|step|frame|snapshot|iteration|hour|day|date|month|year)s?"
_MEMBERS = r"(reali[sz]ation|ens(emble)?(_member)?|member_id|number|seed|simulation|run)s?"


def _matches(pattern: str, name: str) -> bool:
    return bool(re.fullmatch(pattern, _UNIT.sub("", name[:100]).strip().lower()))


def space_rank(name: str) -> int | None:
    """0, 1 or 2 for a name of x, y or z."""
    return next((rank for rank, pattern in enumerate(_AXES) if _matches(pattern, name)), None)


def names_space(name: str) -> bool:
    return space_rank(name) == 0


def names_another_grid(name: str) -> bool:
    """Whether a name is one such as x_fine or x128."""
    return _matches(r"x(_\w+|\d+)", name)


def names_time(name: str) -> bool:
    return _matches(r"t[st]?|times?|t[ _.-]?(grid|coord(inate)?s?|span|values|eval)", name)


def names_sample(name: str) -> bool:
    return _matches(r"samples?|batch|run|case|frame|member|trajectory", name)


def names_lead(name: str) -> bool:
    """Whether a name stands for the time since the start of a forecast."""
    return _matches(r"steps?|lead([ _]?time)?s?|\w*timedelta|forecast_(period|hour|time)", name)


def names_channel(name: str) -> bool:
    return _matches(r"(channel|component|field|variable)s?", name)


def names_state(name: str) -> bool:
    return _matches(r"(u|v|w|rho|phi|psi|state|sol(ution)?|initial|final|ic)([\d_t].*)?", name)


def names_wavenumber(name: str) -> bool:
    return _matches(r"k_?[xyz]?|wave_?numbers?", name)


def names_coefficients(name: str) -> bool:
    return _matches(r".*(fft|spectrum|fourier|coefficients|coeffs).*", name)


def names_latitude(name: str) -> bool:
    return _matches(r"lat(itude)?s?", name)


def names_longitude(name: str) -> bool:
    return _matches(r"lon(gitude)?s?", name)


def role_of(axis: str) -> str:
    """The word of a layout that an axis's name stands for, if it stands for one."""
    if names_time(axis) or names_lead(axis) or _matches(_STEPS, axis):
        return "time"
    if names_sample(axis) or _matches(_MEMBERS, axis):
        return "sample"
    if names_channel(axis):
        return "channel"
    rank = space_rank(axis)
    return "" if rank is None else "xyz"[rank]
