import json
import threading
from collections import defaultdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from rgbd_data.outdoor.sources import download

CODES = {"Person": "/m/01g317", "Animal": "/m/0jbk", "Vehicle": "/m/07yv9"}
TREE = {
    "Person": {"Woman": {}, "Man": {}},
    "Animal": {"Mammal": {"Zebra": {}, "Dog": {}, "Bear": {"Teddy bear": {}}}},
    "Vehicle": {"Car": {}, "Taxi": {}},
    "Tree": {},
    "Furniture": {"Couch": {}},
}
HEADER = "ImageID,Source,LabelName,Confidence,XMin,XMax,YMin,YMax,IsGroupOf,IsDepiction,IsInside"


def code(name):
    return CODES.get(name, f"/m/{name.replace(' ', '')}")


def node(name, children, names):
    names.append(name)
    record = {"LabelName": code(name), "Subcategory": [node(*child, names) for child in children.items()]}
    return record | ({"Part": [node("Wheel", {}, names)]} if name == "Vehicle" else {})


@pytest.fixture(autouse=True)
def fresh_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("RGBD_DATA_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def open_images(tmp_path, save_photo):
    """Make a folder as Open Images' downloader leaves it. A box is (name, x0, x1, y0, y1, *flags)."""

    def make(photos):
        folder, names, rows = tmp_path / "open-images", [], [HEADER]
        for seed, (id, boxes) in enumerate(photos.items()):
            save_photo(folder / "validation" / f"{id}.jpg", seed, (100, 50))
            for name, x0, x1, y0, y1, *flags in boxes:
                marks = ",".join(str(int(flag in flags)) for flag in ("group", "depiction", "inside"))
                rows.append(f"{id},xclick,{code(name)},1,{x0},{x1},{y0},{y1},{marks}")
        (folder / "bbox_labels_600_hierarchy.json").write_text(json.dumps(node("Entity", TREE, names)))
        (folder / "class-descriptions-boxable.csv").write_text(
            "".join(f"{code(name)},{name}\n" for name in names)
        )
        (folder / "validation-annotations-bbox.csv").write_text("\n".join(rows))
        return folder

    return make


class Host(BaseHTTPRequestHandler):
    """Serves `files` by the end of their path. Each request first takes one of that file's `faults`."""

    def do_GET(self):
        name = self.path.rpartition("/")[2]
        self.server.requests.append((name, self.headers["Range"]))
        fault = self.server.faults[name].pop(0) if self.server.faults[name] else None
        if isinstance(fault, int) or name not in self.server.files:
            self.send_error(fault or 404)
            return
        start = int(self.headers["Range"][6:-1]) if self.headers["Range"] and fault != "no ranges" else 0
        data = b"<html>" if fault == "garbage" else self.server.files[name].read_bytes()[start:]
        self.send_response(206 if start else 200)
        self.send_header("Content-Length", len(data))
        self.end_headers()
        self.wfile.write(data[: len(data) // 2] if fault == "cut" else data)

    def log_message(self, *args):
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 64

    def publish(self, folder):
        self.files = {path.name: path for path in folder.rglob("*.*")}
        self.files["oidv7-class-descriptions-boxable.csv"] = folder / "class-descriptions-boxable.csv"

    def photos_asked_for(self):
        return [name.removesuffix(".jpg") for name, _ in self.requests if name.endswith(".jpg")]


@pytest.fixture
def mirror(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(download, "_FIRST_WAIT_S", 0.001)
    with Server(("127.0.0.1", 0), Host) as server:
        server.url, server.requests, server.faults = (
            f"http://127.0.0.1:{server.server_port}",
            [],
            defaultdict(list),
        )
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()
