"""Parsing CAD files into submeshes with trimesh, and catching what trimesh would silently drop."""

import codecs
import io
import json
import logging
import re
import threading
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import Any

import collada
import numpy as np
import trimesh
from lxml import etree
from PIL import Image

from rgbd_data.errors import InputError
from rgbd_data.runtime.limits import MAX_CAD_BYTES, check_faces, read_at_most
from rgbd_data.synth.cad.colours import Submesh
from rgbd_data.synth.cad.file import CadFile
from rgbd_data.synth.cad.threemf import XML_OPTIONS, read_3mf

# trimesh logs a traceback for a missing texture, which is reported here in one line.
logging.getLogger("trimesh").addHandler(logging.NullHandler())

_OPEN_CASCADE = threading.Lock()  # its STEP reader keeps global state
_STEP = ("step", "stp")
_FACE_COUNTS = {"ply": rb"element\s+face\s+(\d+)", "off": rb"OFF\s+\d+\s+(\d+)"}
_LINEAR_COLOUR = ("glb", "gltf", *_STEP)  # STEP arrives as glTF


@dataclass
class ParsedFile:
    submeshes: list[Submesh] = field(default_factory=list)
    declared_mm: float | None = None  # millimetres per unit, where the file says
    references: list[tuple[str, str]] = field(default_factory=list)  # arguments of `CadFile.side_file`
    warnings: list[str] = field(default_factory=list)
    incomplete: bool = False  # a material or texture is missing

    def lacks(self, what: str) -> None:
        self.incomplete = True
        if (warning := f"{what}; left bare where that applies") not in self.warnings:
            self.warnings.append(warning)


def parse_file(cad: CadFile) -> ParsedFile:
    """The file's triangles, where `trimesh.load_scene(path).to_mesh()` puts them, with their colours."""
    model, kind = ParsedFile(), cad.path.suffix.lower()[1:]
    if cad.path.stat().st_size == 0:
        raise InputError(f"{cad.path}: the file is empty")
    side_files = _SideFiles(cad, model)
    try:
        with np.errstate(all="ignore"):
            if kind == "3mf":
                model.submeshes, model.declared_mm = read_3mf(cad.path)
            else:
                model.submeshes = _submeshes(_load_scene(cad, kind, model, side_files), kind, model)
    except Exception as error:  # parsers meet a damaged file with any exception at all
        cause = f"{side_files.missing[0]} is missing" if side_files.missing and kind == "gltf" else error
        raise InputError(f"{cad.path}: {_explain(cad, kind, cause)}") from error
    if not model.submeshes:
        raise InputError(f"{cad.path}: {_explain(cad, kind, 'it holds no triangles')}")
    for submesh in model.submeshes:
        if submesh.faces.min() < 0 or submesh.faces.max() >= len(submesh.vertices):
            raise InputError(f"{cad.path}: a face names a vertex that the file does not have")
    if lost := sum(int((~np.isfinite(p.vertices).all(1))[p.faces].any(1).sum()) for p in model.submeshes):
        model.warnings.append(f"left out {lost} triangles whose coordinates are not finite")
    return model


def _explain(cad: CadFile, kind: str, cause: object) -> str:
    with cad.path.open("rb") as file:
        start = file.read(84)
    if start.startswith(b"version https://git-lfs"):
        return "is a Git LFS pointer, not the model; run `git lfs pull`"
    return f"cannot be read as {kind.upper()}: {str(cause) or type(cause).__name__}"


class _SideFiles(trimesh.resolvers.Resolver):
    """Gives trimesh the files that a model names, and notes each request."""

    def __init__(self, cad: CadFile, model: ParsedFile) -> None:
        self.cad, self.model = cad, model
        self.missing: list[str] = []
        self.library = ""  # an OBJ's MTL, from whose folder textures are named

    def get(self, name: str) -> bytes:
        if (name, self.library) not in self.model.references:
            self.model.references.append((name, self.library))
        path = self.cad.side_file(name, self.library)
        if path is None:
            self.missing.append(name)
            self.model.lacks(f"{name} is not in the CAD folder")
            raise FileNotFoundError(name)
        data = read_at_most(path, MAX_CAD_BYTES)
        if path.suffix.lower() == ".mtl":
            self.library = name
            return _as_utf8(data)
        if path.suffix.lower() != ".bin":
            try:
                Image.open(io.BytesIO(data)).close()
            except OSError, Image.DecompressionBombError:
                self.model.lacks(f"{name} cannot be read as a picture")
        return data

    def keys(self) -> list[str]:
        return []

    def namespaced(self, namespace: str) -> _SideFiles:
        return self

    def write(self, name: str, data: object) -> None:
        raise PermissionError("CAD folders are only read")


def _as_utf8(text: bytes) -> bytes:
    return text.decode("utf-8-sig", errors="replace").encode()


def _load_scene(cad: CadFile, kind: str, model: ParsedFile, side_files: _SideFiles) -> trimesh.Scene:
    data = cad.path.read_bytes()
    check_faces(_stated_faces(data, kind))
    data = _mend(data, kind, model)
    if kind == "ply" and re.search(rb"element face.*\n(property.*\n)*property \w+ red", data[:4096]):
        # Given both, trimesh keeps the vertices' colours, which may be blanks beside the faces' real ones.
        fields = trimesh.exchange.ply.load_ply(io.BytesIO(data), resolver=side_files)
        colours = fields.get("vertex_colors")
        if "faces" in fields and colours is not None and (colours == colours[0]).all():
            return trimesh.Scene(trimesh.Trimesh(**fields | {"vertex_colors": None}, process=False))
    with _OPEN_CASCADE if kind in _STEP else nullcontext():
        return trimesh.load_scene(io.BytesIO(data), file_type=kind, resolver=side_files, process=False)


def _is_binary_stl(data: bytes, kind: str) -> bool:
    """Its count of faces has a zero byte, which text never has. Both kinds may start with `solid`."""
    return kind == "stl" and b"\0" in data[80:84]


def _stated_faces(data: bytes, kind: str) -> int:
    """As many as can be told with no parsing. The formats that repeat meshes are counted once loaded."""
    if _is_binary_stl(data, kind):
        return (len(data) - 84) // 50
    if kind == "dae":
        return data.count(b"<") // 2
    if stated := re.search(_FACE_COUNTS.get(kind, b"(?!)"), data[:65536]):
        return int(stated[1])
    return data.count(b"endfacet") if kind == "stl" else data.count(b"\nf ") if kind == "obj" else 0


def _mend(data: bytes, kind: str, model: ParsedFile) -> bytes:
    """The file as trimesh reads it best. Raises ValueError for faults that it would pass over."""
    if kind == "dae":
        return _mend_collada(data, model)
    if _is_binary_stl(data, kind):
        faces = int.from_bytes(data[80:84], "little")
        if len(data) < 84 + 50 * faces:
            raise ValueError(
                f"its {faces:,} triangles need {84 + 50 * faces:,} bytes, but it has {len(data):,}"
            )
        return data[: 84 + 50 * faces]
    if kind in ("glb", "gltf"):
        for packing in (b"KHR_draco_mesh_compression", b"EXT_meshopt_compression"):
            if packing in data:
                raise ValueError(f"it is packed with {packing.decode()}; export it without compression")
    if kind == "gltf":
        return json.dumps(json.loads(data)).encode()
    if kind in _STEP and b"END-ISO-10303-21" not in data:
        raise ValueError("it is cut short, or is not ISO 10303-21 text")
    if kind == "ply":
        header, end, body = data.partition(b"end_header")
        if re.search(rb"format\s+ascii", header):
            _check_rows(body, re.findall(rb"(?m)^\s*element\s+\S+\s+(\d+)", header))
        return _as_utf8(header) + end + body
    if kind in ("obj", "off", "stl"):
        data = re.sub(rb"[\r\n][ \t\r\n]+|\r", b"\n", _as_utf8(data)).replace(b"\t", b" ")
    if kind == "off" and (counts := re.search(rb"OFF(?:\s|#.*\n)*(\d+) +(\d+)", data)):
        _check_rows(data[counts.end() :], counts.groups())
    return data.removeprefix(codecs.BOM_UTF8)


def _check_rows(body: bytes, counts: Sequence[bytes]) -> None:
    """trimesh would return the part of a text mesh that is there. `body` starts at the header's last line."""
    rows, promised = body.rstrip().count(b"\n"), sum(map(int, counts))
    if rows < promised:
        raise ValueError(f"it is cut short, with {rows:,} of its {promised:,} rows")


def _mend_collada(data: bytes, model: ParsedFile) -> bytes:
    """Unbind broken materials, since pycollada drops the geometry that uses one. Also notes the unit."""
    root = etree.fromstring(data, etree.XMLParser(**XML_OPTIONS))
    unit = root.find("{*}asset/{*}unit")
    if unit is not None and "meter" in unit.attrib:
        model.declared_mm = 1000 * float(unit.attrib["meter"].replace(",", "."))
        if not 0 < model.declared_mm < np.inf:
            raise ValueError(f"its unit is {unit.attrib['meter']} metres")
    document = collada.Collada(io.BytesIO(etree.tostring(root)), ignore=[collada.common.DaeError])
    for binding in root.findall(".//{*}instance_material"):
        name = binding.get("target", "").removeprefix("#")
        if name not in document.materials:
            model.lacks(f"material {name} is broken")
            binding.getparent().remove(binding)
    return etree.tostring(root)


def _submeshes(scene: trimesh.Scene, kind: str, model: ParsedFile) -> list[Submesh]:
    placed = (scene.geometry[scene.graph[node][1]] for node in scene.graph.nodes_geometry)
    check_faces(sum(len(getattr(mesh, "faces", ())) for mesh in placed))
    submeshes = []
    textures: dict[object, np.ndarray | None] = {}
    for node in scene.graph.nodes_geometry:
        transform, name = scene.graph[node]
        mesh = scene.geometry[name]
        if not isinstance(mesh, trimesh.Trimesh) or len(mesh.faces) == 0:
            continue
        vertices = np.asarray(mesh.vertices) @ transform[:3, :3].T + transform[:3, 3]
        faces = np.asarray(mesh.faces)[:, :: -1 if np.linalg.det(transform[:3, :3]) < 0 else 1]
        if isinstance(mesh.visual, trimesh.visual.ColorVisuals) and mesh.visual.kind == "face":
            colours = np.repeat(mesh.visual.face_colors[:, :3], 3, axis=0)
            vertices, faces = vertices[faces.ravel()], np.arange(faces.size).reshape(-1, 3)
            submeshes.append(Submesh(vertices, faces, colours))
            continue
        uv, texture = _texture(mesh.visual, textures, model)
        submeshes.append(
            Submesh(vertices, faces, _colours(mesh.visual, kind, texture is not None), uv, texture)
        )
    if not submeshes and any(len(getattr(shape, "vertices", ())) for shape in scene.geometry.values()):
        raise ValueError("it holds only points or lines; mesh it first")
    return submeshes


def _colours(visual: Any, kind: str, textured: bool) -> np.ndarray | None:
    """sRGB bytes for the whole submesh or for each vertex, or None where the file gives no colour."""
    factors = []
    if visual.kind == "vertex":
        factors.append(visual.vertex_colors[:, :3] / 255)
    elif visual.kind == "texture":
        if (painted := visual.vertex_attributes.get("color")) is not None:
            full = np.iinfo(painted.dtype).max if painted.dtype.kind == "u" else 1
            factors.append(np.asarray(painted)[:, :3] / full)
        if (base := getattr(visual.material, "baseColorFactor", None)) is not None:
            factors.append(base[:3] / 255)
        # Exporters write any Kd beside a map_Kd, black included, and mean the picture alone.
        elif not textured and "kd" in getattr(visual.material, "kwargs", {}):
            factors.append(np.resize(visual.material.kwargs["kd"], 3))
    if not factors or (kind == "dae" and not factors[0].any()):  # pycollada's word for "none" is black
        return None
    colours = np.clip(np.nan_to_num(factors[0] * factors[1] if len(factors) == 2 else factors[0]), 0, 1)
    if kind in _LINEAR_COLOUR:
        colours = np.where(colours <= 0.0031308, 12.92 * colours, 1.055 * colours ** (1 / 2.4) - 0.055)
    return np.rint(colours * 255).astype(np.uint8)


def _texture(
    visual: Any, decoded: dict[object, np.ndarray | None], model: ParsedFile
) -> tuple[np.ndarray | None, np.ndarray | None]:
    """Coordinates from the top left and the picture, or two Nones. Equal pictures become one object."""
    material = getattr(visual, "material", None)
    image = getattr(material, "baseColorTexture", None) or getattr(material, "image", None)
    # trimesh stands a 2 x 2 picture, which came from no file and so has no format, in for a missing one.
    if image is None or visual.uv is None or (image.format is None and image.size == (2, 2)):
        return None, None
    if id(image) not in decoded:
        try:
            if image.format == "EPS":  # a program, which Pillow would hand to Ghostscript
                raise ValueError("it is PostScript")
            pixels = np.array(image.convert("RGB"))
            decoded[id(image)] = decoded.setdefault((pixels.shape, pixels.tobytes()), pixels)
        except (OSError, SyntaxError, ValueError) as error:
            model.lacks(f"a texture cannot be read ({error})")
            decoded[id(image)] = None
    if decoded[id(image)] is None:
        return None, None
    return np.asarray(visual.uv)[:, :2] * (1, -1) + (0, 1), decoded[id(image)]
