"""Render the manual's pictures of a damaged scan, a game asset, a kitbash and a sculpt, before and after."""

import argparse
from pathlib import Path

import bpy
import numpy as np
from inputs import DATA, load
from mathutils import Matrix, Vector

import voxelsmith
from voxelsmith.scene.files.importing import clear_scene

_VIEW = Vector((0.55, -1, 0.42))
_ORANGE, _CLAY, _BLUE, _DARK = (0.9, 0.3, 0.03, 1), (0.62, 0.58, 0.53, 1), (0.16, 0.3, 0.5, 1), (0.05, 0.055, 0.06, 1)
_WIDTH, _HEIGHT = 400, 320


def material(colour: tuple[float, ...]) -> bpy.types.Material:
    """Give a matte material whose back faces are orange, so that holes show."""
    made = bpy.data.materials.new("Clay")
    nodes, links = made.node_tree.nodes, made.node_tree.links
    mix = nodes.new("ShaderNodeMixRGB")
    mix.inputs[1].default_value, mix.inputs[2].default_value = colour, _ORANGE
    links.new(nodes.new("ShaderNodeNewGeometry").outputs["Backfacing"], mix.inputs[0])
    links.new(mix.outputs[0], nodes["Principled BSDF"].inputs["Base Color"])
    return made


def add(vertices: np.ndarray, faces: np.ndarray) -> bpy.types.Object:
    mesh = bpy.data.meshes.new("Source")
    mesh.from_pydata(vertices.tolist(), [], faces.tolist())
    bpy.context.scene.collection.objects.link(made := bpy.data.objects.new("Source", mesh))
    return made


def scan() -> str:
    vertices, faces = load("stanford_armadillo.ply")
    vertices = vertices[:, (0, 2, 1)] * (-1, 1, 1)
    random, centres = np.random.default_rng(3), vertices[faces].mean(axis=1)
    gaps = np.linalg.norm(centres[:, None] - random.choice(centres, 45), axis=2) / random.uniform(2, 6, 45)
    add(vertices, faces[gaps.min(axis=1) > random.uniform(0.7, 1.2, len(faces))]).data.materials.append(material(_CLAY))
    return "repair_scan"


def asset() -> str:
    bpy.ops.import_scene.gltf(filepath=str(DATA.parent / "assets" / "char_godot_robot.glb"), disable_bone_shape=True)
    return "remesh"


def kitbash() -> str:
    mesh, paints = bpy.ops.mesh, [material(each) for each in (_BLUE, _CLAY)]

    def part(make: object, paint: int, location: tuple, scale: tuple, turn: tuple = (0, 0, 0)) -> None:
        make(location=location, rotation=np.radians(turn))
        bpy.context.object.scale = scale
        bpy.context.object.data.materials.append(paints[paint])

    def tube(**place: object) -> None:
        mesh.primitive_cylinder_add(vertices=96, **place)

    part(mesh.primitive_cube_add, 0, (0, 0, 0.1), (1.5, 0.8, 0.1))
    part(tube, 0, (0, 0, 0.75), (0.42, 0.42, 1.25), (0, 90, 0))
    part(tube, 0, (0, 0, 1.15), (0.26, 0.26, 0.6))
    part(tube, 0, (0.3, -0.5, 0.8), (0.17, 0.17, 0.45), (80, 0, 0))
    part(mesh.primitive_torus_add, 1, (0, 0, 1.75), (0.55, 0.55, 0.35))
    for turn in (0, 60, 120):
        part(mesh.primitive_cube_add, 1, (0, 0, 1.75), (0.5, 0.04, 0.04), (0, 0, turn))
    for x in (-1, 1):
        part(tube, 1, (1.25 * x, 0, 0.75), (0.56, 0.56, 0.07), (0, 90, 0))
        part(mesh.primitive_cube_add, 0, (0.75 * x, 0, 0.35), (0.07, 0.5, 0.25))
    return '{"steps": [{"type": "close", "distance": "3%"}]}'


def sculpt() -> str:
    """Add a ball with three horns pulled out of it, and show its edges."""
    bpy.ops.mesh.primitive_cube_add()
    ball = bpy.context.object
    ball.modifiers.new("Round", "SUBSURF").levels = 4
    bpy.ops.object.convert(target="MESH")
    points = np.array([each.co for each in ball.data.vertices])
    for pull in np.array([(0.9, 0.3, 1), (-0.9, -0.4, 0.8), (1.1, -0.3, -0.3)]):
        nearness = points @ pull / np.linalg.norm(points, axis=1) / np.linalg.norm(pull)
        points += pull * np.exp(35 * (nearness - 1))[:, None]
    ball.data.vertices.foreach_set("co", points.ravel())
    for colour in _CLAY, _DARK:
        ball.data.materials.append(material(colour))
    edges = ball.modifiers.new("Edges", "WIREFRAME")
    edges.use_replace, edges.use_even_offset, edges.material_offset, edges.thickness = False, False, 1, 0.008
    return ""


def frame(objects: list[bpy.types.Object]) -> None:
    """Add a camera that shows all of the objects, and light."""
    scene, turn = bpy.context.scene, _VIEW.to_track_quat("Z", "Y").to_matrix()
    graph = bpy.context.evaluated_depsgraph_get()
    shown = [each.evaluated_get(graph) for each in objects]
    seen = np.array([each.matrix_world @ vertex.co for each in shown for vertex in each.data.vertices]) @ turn
    sides = np.ptp(seen, axis=0)
    camera, sun = bpy.data.cameras.new("Camera"), bpy.data.lights.new("Sun", "SUN")
    camera.type, camera.ortho_scale = "ORTHO", 1.1 * max(sides[0], sides[1] * _WIDTH / _HEIGHT)
    camera.clip_end, sun.energy, sun.angle = 10 * sides.max(), 3.5, 0.5
    place = Matrix.Translation(seen.min(axis=0) + sides / 2 + (0, 0, 2 * sides.max()))
    for data, matrix in (camera, place), (sun, Matrix.Rotation(0.8, 4, (-1, -1, 0))):
        scene.collection.objects.link(made := bpy.data.objects.new(data.name, data))
        made.matrix_world = turn.to_4x4() @ matrix
    scene.camera, scene.world = scene.objects["Camera"], bpy.data.worlds.new("World")
    scene.world.node_tree.nodes["Background"].inputs[0].default_value = 0.35, 0.37, 0.4, 1
    scene.render.engine, scene.cycles.samples, scene.cycles.max_bounces = "CYCLES", 16, 2
    scene.render.resolution_x, scene.render.resolution_y, scene.render.film_transparent = _WIDTH, _HEIGHT, True


def rendered(path: Path) -> np.ndarray:
    bpy.context.scene.render.filepath = str(path)
    bpy.ops.render.render(write_still=True)
    return np.reshape(bpy.data.images.load(str(path)).pixels[:], (_HEIGHT, _WIDTH, 4))


def save(pixels: np.ndarray, path: Path) -> None:
    pixels = pixels * pixels[..., 3:] + np.sqrt(_DARK) * (1 - pixels[..., 3:])
    image = bpy.data.images.new("Picture", *pixels.shape[1::-1])
    image.pixels.foreach_set(pixels.astype(np.float32).ravel())
    image.file_format = "JPEG"
    image.save(filepath=str(path), quality=88)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where to write the pictures, such as docs")
    folder, columns = parser.parse_args().folder.resolve(), []
    voxelsmith.register()
    for build in scan, asset, kitbash, sculpt:
        clear_scene()
        recipe = build()
        sources = [each for each in bpy.context.scene.objects if each.type == "MESH"]
        frame(sources)
        before = rendered(draft := Path(bpy.app.tempdir, "draft.png"))
        for each in bpy.context.scene.objects:
            each.select_set(each in sources)
        bpy.context.view_layer.objects.active = sources[0]
        bpy.ops.voxelsmith.run(recipe=recipe) if recipe else bpy.ops.voxelsmith.remesh_in_place(voxel_size=0.06)
        after = rendered(draft)
        save(np.concatenate([before, after], axis=1), folder / f"{build.__name__}.jpg")
        columns.append(np.concatenate([after, before]))  # Rows run upward.
    save(np.concatenate(columns[:3], axis=1), folder / "results.jpg")


if __name__ == "__main__":
    main()
