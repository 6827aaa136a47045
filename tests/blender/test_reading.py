"""Mesh files as people and programs save them: each is read whole, or refused with the cause."""

import struct

import numpy as np
import pytest
from objects import read_file
from shapes import box
from test_cli import HIGH, LOW, assert_box, obj_text

from voxelsmith.backend import VoxelsmithError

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
    "zeros.obj": (zeroed(OBJ, 24), "zeros in place of text"),
    "half a line.obj": (OBJ[:-3], "cut short"),
    "commas.obj": (OBJ.replace(b".", b","), "line 1 has commas.*decimal points"),
    "commas.stl": (text_stl().replace(b".", b","), "line 4 has commas.*decimal points"),
    "commas.ply": (text_ply().replace(b".0 ", b",0 "), "line 11 has commas.*decimal points"),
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
    with pytest.raises(VoxelsmithError, match=f"in{path.suffix}: .*{cause}"):
        read_file(path)
