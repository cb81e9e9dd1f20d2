"""3MF with its colours and textures, which trimesh drops."""

import io
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
from lxml import etree
from PIL import Image

from rgbd_data.runtime.limits import MAX_CAD_BYTES, MB, check_faces
from rgbd_data.synth.cad.colours import Submesh
from rgbd_data.synth.cad.units import MM_PER_UNIT, unit_name

XML_OPTIONS = {"resolve_entities": False, "no_network": True, "huge_tree": True}
_PATH = "{http://schemas.microsoft.com/3dmanufacturing/production/2015/06}path"
_MAX_INSTANCES = 100_000


def read_3mf(path: Path) -> tuple[list[Submesh], float]:
    """The submeshes of everything on the build plate, and millimetres per unit."""
    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_CAD_BYTES:
            raise ValueError(f"it unpacks to more than {MAX_CAD_BYTES // MB:,} MB, which is the limit")
        package = _Package(archive)
        links = package.xml("_rels/.rels") if "_rels/.rels" in package.members else []
        targets = (link.get("Target") for link in links if link.get("Type", "").endswith("/3dmodel"))
        name = next(targets, "3D/3dmodel.model")
        root = package.xml(name)
        items = root.iterfind("{*}build/{*}item")
        submeshes = [submesh for item in items for submesh in package.place(item, name, np.eye(4), ())]
    return submeshes, MM_PER_UNIT[unit_name(root.get("unit", "millimeter"), "its header")]


class _Package:
    """The models in an archive, each parsed once."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        self.archive = archive
        self.members = {name.lower(): name for name in archive.namelist()}
        self.resources: dict[str, dict[str, Any]] = {}
        self.roots: dict[str, Any] = {}
        self.meshes: dict[tuple[str, str], list[Submesh]] = {}
        self.instances = self.faces = self.tags = 0

    def read(self, name: str) -> bytes:
        key = name.strip("/").lower()
        member = self.members.get(key) or self.members.get(unquote(key))
        if member is None:
            raise ValueError(f"the archive lacks {name}")
        return self.archive.read(member)

    def xml(self, name: str) -> Any:
        if name not in self.roots:
            text = self.read(name)
            self.tags += text.count(b"<")
            check_faces(self.tags // 2)  # a triangle brings half a vertex, and may bring a colour
            root = self.roots[name] = etree.fromstring(text, etree.XMLParser(**XML_OPTIONS))
            self.resources[name] = {item.get("id"): item for item in root.iterfind("{*}resources/*")}
        return self.roots[name]

    def place(self, use: Any, name: str, outer: np.ndarray, parents: tuple[object, ...]) -> Iterator[Submesh]:
        """The submeshes of a build item or a component, with all nested transforms applied."""
        name = use.get(_PATH, name)
        key = (name, use.get("objectid"))
        self.instances += 1
        if key in parents or self.instances > _MAX_INSTANCES:
            raise ValueError(f"an object contains itself, or there are over {_MAX_INSTANCES:,} of them")
        self.xml(name)
        if (shape := self.resources[name].get(key[1])) is None:
            raise ValueError(f"object {key[1]} is used but not defined")
        local = np.eye(4)
        if "transform" in use.attrib:
            local[:3] = np.array(use.get("transform").split(), float).reshape(4, 3).T
        transform = outer @ local
        if key not in self.meshes:
            self.meshes[key] = list(self._submeshes(shape, self.resources[name]))
        for submesh in self.meshes[key]:
            self.faces += len(submesh.faces)
            check_faces(self.faces)
            faces = submesh.faces[:, :: -1 if np.linalg.det(transform) < 0 else 1]
            yield replace(
                submesh, vertices=submesh.vertices @ transform[:3, :3].T + transform[:3, 3], faces=faces
            )
        for component in shape.iterfind("{*}components/{*}component"):
            yield from self.place(component, name, transform, (*parents, key))

    def _submeshes(self, shape: Any, resources: dict[str, Any]) -> Iterator[Submesh]:
        """One submesh for each property group that the object's triangles use."""
        points = np.array([(v.get("x"), v.get("y"), v.get("z")) for v in shape.iter("{*}vertex")], float)
        groups = defaultdict(list)
        for triangle in shape.iter("{*}triangle"):
            get = triangle.get
            first = get("p1", shape.get("pindex", 0))
            row = get("v1"), get("v2"), get("v3"), first, get("p2", first), get("p3", first)
            groups[get("pid", shape.get("pid"))].append(row)
        for group, rows in groups.items():
            corners, properties = np.array(rows, np.int64).reshape(-1, 2, 3).swapaxes(0, 1).reshape(2, -1)
            faces = np.arange(len(corners)).reshape(-1, 3)
            yield self._paint(Submesh(points[corners], faces), resources.get(group), properties, resources)

    def _paint(
        self, submesh: Submesh, group: Any, properties: np.ndarray, resources: dict[str, Any]
    ) -> Submesh:
        kind = None if group is None else etree.QName(group).localname
        if kind in ("basematerials", "colorgroup"):
            codes = [item.get("displaycolor") or item.get("color") for item in group.iterfind("*")]
            palette = np.array([list(bytes.fromhex(code[1:7])) for code in codes], np.uint8)
            return replace(submesh, colours=palette[properties])
        if kind == "texture2dgroup":
            uv = np.array([(item.get("u"), item.get("v")) for item in group.iterfind("*")], float)
            picture = Image.open(
                io.BytesIO(self.read(resources[group.get("texid")].get("path"))), formats=("PNG", "JPEG")
            )
            return replace(
                submesh, uv=uv[properties] * (1, -1) + (0, 1), texture=np.array(picture.convert("RGB"))
            )
        return submesh
