"""Mesh files as people and programs save them: each is read whole, or refused with the cause."""

import json
import struct

import bpy
import numpy as np
import pytest
from objects import add, read_file
from shapes import box
from test_cli import HIGH, LOW, assert_box, obj_text

from voxelsmith.backend import LevelSet, VoxelsmithError
from voxelsmith.backend.io.vdb import reading as vdb
from voxelsmith.scene.files.importing import import_file

VERTICES, FACES = box(LOW, HIGH)


def binary_stl(count=12):
    rows = (bytes(12) + each.astype("<f4").tobytes() + bytes(2) for each in VERTICES[FACES])
    return b"solid box".ljust(80) + struct.pack("<I", count) + b"".join(rows)


def text_stl(name="box"):
    loops = ("".join(f"vertex {x:.1f} {y:.1f} {z:.1f}\n" for x, y, z in each) for each in VERTICES[FACES])
    facets = "".join(f"facet normal 0 0 0\nouter loop\n{each}endloop\nendfacet\n" for each in loops)
    return f"solid {name}\n{facets}endsolid {name}\n".encode()


def ply_header(form, faces, ending):
    axes = [f"property float {axis}" for axis in "xyz"]
    lines = "ply", f"format {form} 1.0", "comment Pièce", "element vertex 8", *axes, f"element face {faces}"
    return "".join(line + ending for line in (*lines, "property list uchar int vertex_indices", "end_header")).encode()


def binary_ply(faces=12, ending="\n"):
    rows = b"".join(b"\3" + each.astype("<i4").tobytes() for each in FACES)
    return ply_header("binary_little_endian", faces, ending) + VERTICES.astype("<f4").tobytes() + rows


def text_ply(faces=12, ending="\n"):
    rows = [f"{x:.1f} {y:.1f} {z:.1f}" for x, y, z in VERTICES] + [f"3 {a} {b} {c}" for a, b, c in FACES]
    return ply_header("ascii", faces, ending) + "".join(row + ending for row in rows).encode()


def text_fbx(up=1, front=2, front_sign=1):
    axes = {"UpAxis": up, "UpAxisSign": 1, "FrontAxis": front, "FrontAxisSign": front_sign}
    settings = axes | {"CoordAxis": 0, "CoordAxisSign": 1, "UnitScaleFactor": 2.54}
    rows = "\n".join(f'P: "{name}", "double", "Number", "",{value}' for name, value in settings.items())
    corners = np.c_[FACES[:, :2], ~FACES[:, 2]]
    return f"""; FBX 7.4.0 project file
FBXHeaderExtension: {{
FBXVersion: 7400
}}
GlobalSettings: {{
Properties70: {{
{rows}
}}
}}
Objects: {{
Geometry: 1, "Geometry::Box", "Mesh" {{
Vertices: *24 {{
a: {",".join(map(str, VERTICES.ravel()))}
}}
PolygonVertexIndex: *36 {{
a: {",".join(map(str, corners.ravel()))}
}}
}}
Model: 2, "Model::Box", "Mesh" {{
}}
}}
Connections: {{
C: "OO",2,0
C: "OO",1,2
}}
""".encode()


def zeroed(content, count):
    return content[:-count] + bytes(count)


OBJ = obj_text((VERTICES.astype(float), FACES)).encode()
WHOLE = {
    "low count.stl": binary_stl(7),
    "no count.stl": binary_stl(0),
    "padded.stl": binary_stl() + bytes(150),
    "signed.stl": binary_stl() + b"Made with a program that says so".ljust(100),
    "keywords.stl": text_stl("vertex colors of facet 1,2"),
    "trailing spaces.ply": text_ply(ending=" \n"),
    "trailing spaces, binary.ply": binary_ply(ending="  \n"),
    "windows.ply": binary_ply(ending="\r\n"),
    "blank lines.ply": text_ply(ending="\r\n\r\n"),
    "text.fbx": text_fbx(),
    "text, z up.fbx": text_fbx(2, 1, -1).replace(b"\n", b"\r\n"),
    "text with a mark.fbx": b"\xef\xbb\xbf" + text_fbx(),
    "text, old line ends.fbx": text_fbx().replace(b"\n", b"\r"),
    "typeset.ply": text_ply().replace(b"element face", "element\N{NO-BREAK SPACE}face".encode()),
    "no normals.ply": text_ply()
    .replace(b"element face", b"property float nx\nproperty float ny\nproperty float nz\nelement face")
    .replace(b".0\n", b".0 -1.#IND00 1.#QNAN0 0\n")
    .replace(b" -1.#IND00 1.#QNAN0 0", b"", 1),
    "tabs.ply": text_ply().replace(b" ", b"\t"),
    "mixed line ends.obj": OBJ.replace(b"\nf", b"\rf"),
    "commas in comments.obj": b"# 1,5 MB\n" + OBJ.replace(b"\nv", b" # 1,5\nv"),
}
REFUSED = {
    "zeros.stl": (zeroed(binary_stl(), 170), "ends in zeros"),
    "high count.stl": (binary_stl(13), "cut short"),
    "low count, cut.stl": (binary_stl(7)[:-9], "more than its header counts"),
    "noise.stl": (binary_stl() + np.random.default_rng(0).bytes(500), "more than its header counts"),
    "zeros.ply": (zeroed(binary_ply(), 39), "ends in zeros"),
    "zeros, text.ply": (zeroed(text_ply(), 24), "cut short"),
    "low count.ply": (binary_ply(7), "more than its header counts"),
    "low count, text.ply": (text_ply(7), "more than its header counts"),
    "cut.fbx": (text_fbx()[:-12], "cut short"),
    "zeros.obj": (zeroed(OBJ, 24), "zeros in place of text"),
    "half a line.obj": (OBJ[:-3], "cut short"),
    "commas.obj": (OBJ.replace(b".", b","), "line 1 has commas.*decimal points"),
    "commas.stl": (text_stl().replace(b".", b","), "line 4 has commas.*decimal points"),
    "commas.ply": (text_ply().replace(b".0 ", b",0 "), "line 11 has commas.*decimal points"),
    "typeset.obj": (OBJ.replace(b"v 2.0 ", "v 2.0\N{NO-BREAK SPACE}".encode()), r"line \d has more than plain numbers"),
    "overflow.stl": (text_stl().replace(b"6.0", b"1.#INF"), r"line \d+ has more than plain numbers"),
    "typo.usd": (b'#usda 1.0\ndef Xform "Box" {\n  oops\n}\n', "oops|line [34]|:[34]:"),
    "wide.stl": (text_stl().decode().encode("utf-16"), "UTF-16"),
    "wide.ply": (text_ply().decode().encode("utf-16"), "UTF-16"),
    "wide.obj": (OBJ.decode().encode("utf-16"), "UTF-16"),
}


@pytest.mark.parametrize("name", WHOLE)
def test_the_whole_model_is_read(tmp_path, name):
    (tmp_path / name).write_bytes(WHOLE[name])
    mesh = read_file(tmp_path / name)
    assert len(mesh[1]) == 12
    assert_box(mesh)


@pytest.mark.parametrize("name", REFUSED)
def test_the_cause_is_named(tmp_path, name):
    content, cause = REFUSED[name]
    (path := tmp_path / f"in{name[-4:]}").write_bytes(content)
    with pytest.raises(VoxelsmithError, match=f"in{path.suffix}: .*({cause})"):
        read_file(path)


def test_text_fbx_states_its_axes_and_unit(tmp_path):
    (tmp_path / "in.fbx").write_bytes(text_fbx())
    convention = import_file(tmp_path / "in.fbx").convention
    assert (convention.up, convention.metres) == ("Y", pytest.approx(0.0254))


@pytest.mark.parametrize("filler", [b"", bytes(40)])
def test_the_buffer_of_a_gltf_file_must_be_whole(tmp_path, filler):
    add((VERTICES, FACES))
    bpy.ops.export_scene.gltf(filepath=str(tmp_path / "a box.gltf"), export_format="GLTF_SEPARATE")
    assert_box(read_file(tmp_path / "a box.gltf"), (1, 3, -4), (2, 6, -2))
    (tmp_path / "a box.bin").write_bytes((tmp_path / "a box.bin").read_bytes()[:-40] + filler)
    with pytest.raises(VoxelsmithError, match=r"a box\.bin is cut short"):
        read_file(tmp_path / "a box.gltf")


def test_a_glb_file_that_ends_in_zeros_is_refused(tmp_path):
    add((VERTICES, FACES))
    bpy.ops.export_scene.gltf(filepath=str(path := tmp_path / "in.glb"))
    path.write_bytes(zeroed(path.read_bytes(), 30))
    with pytest.raises(VoxelsmithError, match="ends in zeros"):
        read_file(path)


@pytest.mark.parametrize(
    ("name", "extension"), [("Draco", "KHR_draco_mesh_compression"), ("meshopt", "EXT_meshopt_compression")]
)
def test_a_missing_decoder_is_named(tmp_path, monkeypatch, name, extension):
    def lacks(path):
        raise OSError(f"{path}: cannot open shared object file")

    packed = {"buffer": 0, "byteLength": 4, "byteStride": 12, "count": 3, "mode": "ATTRIBUTES"}
    primitive, view = {"attributes": {"POSITION": 0}}, {"buffer": 0, "byteLength": 4}
    if name == "Draco":
        primitive["extensions"] = {extension: {"bufferView": 0, "attributes": {"POSITION": 0}}}
    else:
        view["extensions"] = {extension: packed}
    document = {
        "asset": {"version": "2.0"},
        **dict.fromkeys(("extensionsUsed", "extensionsRequired"), (extension,)),
        "nodes": [{"mesh": 0}],
        "meshes": [{"primitives": [primitive]}],
        "accessors": [{"bufferView": 0, "componentType": 5126, "count": 3, "type": "VEC3"}],
        "bufferViews": [view],
        "buffers": [{"byteLength": 4, "uri": "data:application/octet-stream;base64,AAAAAA=="}],
    }
    (tmp_path / "in.gltf").write_text(json.dumps(document))
    monkeypatch.setattr("ctypes.cdll.LoadLibrary", lacks)  # Some builds have it.
    with pytest.raises(VoxelsmithError, match=f"compressed with {name}.*Export it without"):
        read_file(tmp_path / "in.gltf")


@pytest.mark.parametrize(
    ("mark", "distance"),
    [
        (b"class", 8),
        (b"class", 18),
        (b"__delayedload", 20),
        (b"__delayedload", 24),
        (b"TranslateMap", 167),
        (b"TranslateMap", 171),
    ],
    ids=["type", "value", "leaves", "column", "tiles", "children"],
)
def test_a_vdb_file_with_an_impossible_count_never_reaches_openvdb(tmp_path, monkeypatch, mark, distance):
    """OpenVDB would allocate for the count, and read on past the file's end for minutes."""
    LevelSet.from_mesh(VERTICES, FACES, 0.1).save(path := tmp_path / "in.vdb")
    grid = vdb.openvdb().read(str(path), "surface")
    grid.transform.postTranslate((1, 2, 3))
    vdb.openvdb().write(str(path), grids=[grid])
    assert LevelSet.load(path).volume == pytest.approx(6, rel=0.02)
    content = bytearray(path.read_bytes())
    content[content.index(mark) + distance] = 0x70  # The highest byte of the count.
    path.write_bytes(content)
    monkeypatch.delattr(vdb.openvdb(), "readAllGridMetadata")
    with pytest.raises(VoxelsmithError, match="is damaged"):
        LevelSet.load(path)
