"""The `<annotation>` files of Pascal VOC and MIT LabelMe."""

import codecs
from pathlib import Path

from lxml import etree

from rgbd_data.errors import InputError
from rgbd_data.formats.photos import extent
from rgbd_data.runtime.limits import MAX_TEXT_BYTES, read_at_most
from rgbd_data.sample import Box

type Element = etree._Element


def read_annotation(path: Path) -> Element:
    """The root element. Entities are left unresolved, so the file cannot name others to be read."""
    try:
        root = etree.fromstring(
            read_at_most(path, MAX_TEXT_BYTES).removeprefix(codecs.BOM_UTF8).lstrip(),
            etree.XMLParser(resolve_entities=False),
        )
    except etree.XMLSyntaxError as error:
        raise InputError(f"{path}: cannot be parsed: {error.msg}") from error
    if root.tag != "annotation":
        raise InputError(f"{path}: its root is <{root.tag}>, not <annotation>")
    return root


def text(element: Element, child: str) -> str:
    return (element.findtext(child) or "").strip()


def number(element: Element, child: str) -> float:
    try:
        return float(text(element, child))
    except ValueError:
        raise InputError(
            f"line {element.sourceline}: <{child}> is '{text(element, child)}', not a number"
        ) from None


def corners(box: Element) -> Box:
    """The box of an element that holds `xmin`, `ymin`, `xmax` and `ymax`."""
    return extent([(number(box, f"x{end}"), number(box, f"y{end}")) for end in ("min", "max")])
