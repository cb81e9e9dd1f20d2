"""How many millimetres one of a file's units is."""

from rgbd_data.errors import InputError

MM_PER_UNIT = {"um": 0.001, "mm": 1.0, "cm": 10.0, "dm": 100.0, "m": 1000.0, "inch": 25.4, "ft": 304.8}
_SPELLINGS = {
    "um": ("micron", "micrometer", "micrometre", "µm"),
    "mm": ("millimeter", "millimetre"),
    "cm": ("centimeter", "centimetre"),
    "dm": ("decimeter", "decimetre"),
    "m": ("meter", "metre"),
    "inch": ("in", "inches"),
    "ft": ("foot", "feet"),
}
# A part this many units long could be in metres, inches, centimetres or millimetres.
DOUBTFUL_LENGTHS = 0.5, 6
LARGEST_PART_MM = 10_000.0


def unit_name(text: object, origin: str) -> str:
    """The key in `MM_PER_UNIT` for any usual spelling. `origin` says who wrote it, for the error."""
    word = str(text).strip().lower()
    for name, spellings in _SPELLINGS.items():
        if word == name or word in spellings or word.removesuffix("s") in spellings:
            return name
    raise InputError(f"{origin}: unknown unit {text!r}; use one of {', '.join(MM_PER_UNIT)}")


def describe(to_mm: float) -> str:
    """The name of the unit that is `to_mm` millimetres long."""
    names = (name for name, size in MM_PER_UNIT.items() if abs(size / to_mm - 1) < 1e-6)
    return next(names, f"{to_mm:g} mm")


def guess_unit(longest_side: float, usually_metres: bool) -> str | None:
    """Millimetres or metres, for a file that cannot be trusted to say; None if its size does not tell."""
    if usually_metres:
        return "mm" if longest_side * 1000 > LARGEST_PART_MM else "m"
    least, most = DOUBTFUL_LENGTHS
    return "m" if longest_side < least else "mm" if longest_side >= most else None
