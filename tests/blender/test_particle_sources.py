"""Points with radii, from each kind of source."""

import json

import bpy
import numpy as np
import pytest
from checks import volume
from objects import add, node_modifier, read_file, run, select, world_mesh
from shapes import box

from voxelsmith.cli import main

PAIR, RADII = [(0, 0, 0), (2, 0, 0)], [0.5, 0.25]
BOTH = 4 / 3 * np.pi * (0.5**3 + 0.25**3)


def add_pair(radii=RADII, **properties):
    added = add((PAIR, []), **properties)
    added.data.attributes.new("radius", "FLOAT", "POINT").data.foreach_set("value", radii)
    return added


def volume_of(result):
    return volume(world_mesh(result))


def test_vertices_use_their_radii_unless_the_recipe_gives_one():
    source = add_pair()
    source.data.attributes.new("heat", "FLOAT", "POINT").data.foreach_set("value", [3, 7])
    result = run(0.02)
    assert volume_of(result) == pytest.approx(BOTH, rel=0.01)
    heat = np.array([each.value for each in result.data.attributes["heat"].data])
    assert (heat == np.where(world_mesh(result)[0][:, 0] < 1, 3, 7)).all()
    source.hide_set(False)
    select(source)
    assert volume_of(run(0.02, point_radius=0.5)) == pytest.approx(np.pi / 3, rel=0.01)


def test_radii_of_geometry_nodes_scale_with_their_object():
    node_modifier(add((PAIR, []), scale=(2, 2, -2)), ("GeometryNodeMeshToPoints", {"Radius": 0.25}))
    assert volume_of(run(0.02)) == pytest.approx(np.pi / 3, rel=0.01)


def test_scaling_a_lone_point_changes_its_ball():
    for scale in (1, 2):
        node_modifier(add((PAIR[:1], []), scale=[scale] * 3), ("GeometryNodeMeshToPoints", {"Radius": 0.5}))
        assert volume_of(run(0.04)) == pytest.approx(np.pi / 6 * scale**3, rel=0.01)


def test_a_particle_system_gives_its_living_particles():
    emitter = add(box((0, 0, 0), (40, 40, 40)), location=(5, 0, 0), show_instancer_for_viewport=False)
    settings = emitter.modifiers.new("Spray", "PARTICLE_SYSTEM").particle_system.settings
    settings.count, settings.frame_end, settings.particle_size, settings.physics_type = 10, 11, 1, "NO"
    bpy.context.scene.frame_set(4, subframe=0.5)
    particles = emitter.evaluated_get(bpy.context.evaluated_depsgraph_get()).particle_systems[0].particles
    living = np.array([each.location for each in particles if each.alive_state == "ALIVE"])
    vertices, faces = world_mesh(run(0.1))
    assert 0 < len(living) < 10
    assert abs(np.linalg.norm(vertices[:, None] - living, axis=2).min(axis=1) - 1).max() < 0.02
    assert volume((vertices, faces)) == pytest.approx(len(living) * 4 / 3 * np.pi, rel=0.02)


@pytest.mark.parametrize("blend", [0, 1])
def test_an_emitter_in_sight_stands_for_its_surface_unless_balls_are_asked_for(blend):
    settings = add(box()).modifiers.new("Spray", "PARTICLE_SYSTEM").particle_system.settings
    settings.count, settings.frame_end, settings.particle_size, settings.physics_type = 10, 1, 1, "NO"
    bpy.context.scene.frame_set(2)
    assert (volume_of(run(0.1, point_blend=blend)) > 8.1) == bool(blend)


def add_emitter(**properties):
    """Give a small emitter, whose first particle of radius 0.25 is born in frame 1."""
    emitter = add(box((0, 0, 0), (0.1, 0.1, 0.1)), **properties)
    settings = emitter.modifiers.new("Spray", "PARTICLE_SYSTEM").particle_system.settings
    settings.count, settings.frame_end, settings.particle_size, settings.normal_factor = 4, 4, 0.25, 24
    return emitter


@pytest.mark.parametrize(
    ("frame", "recipe", "size"),
    [
        (1, {}, 0.25 / 8),
        (0, {}, 0.25 / 8),
        (1, {"point_radius": 0.5}, 0.5 / 8),
        (1, {"voxel_size": "10%"}, 0.055),
    ],
)
def test_the_first_particles_of_an_emitter_do_not_set_the_default_voxel_size(scene, frame, recipe, size):
    add_emitter()
    scene.frame_set(frame)
    result = run(**{"voxel_size": f"{100 / 256}%", "point_blend": 1} | recipe)
    first = result.voxelsmith.report["voxel_size"]
    assert first == pytest.approx(size, rel=0.1)
    for later in range(frame + 1, 4):
        scene.frame_set(later)
        assert result.voxelsmith.report["voxel_size"] == first


def test_nor_do_they_in_the_frames_of_a_command(tmp_path, in_this_process):
    add_emitter(show_instancer_for_viewport=False)
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "shot.blend"))
    assert main(["run", str(tmp_path / "shot.blend"), "-o", str(tmp_path / "out"), "--frames", "1-2"]) == 0
    assert json.loads((tmp_path / "out/report.jsonl").read_text())["voxel_size"] == pytest.approx(0.25 / 8)


def test_the_command_reads_radii_from_a_file(tmp_path, in_this_process):
    columns = "".join(f"property float {name}\n" for name in ("x", "y", "z", "radius"))
    rows = "0 0 0 0.5\n2 0 0 0.25\n"
    (tmp_path / "in.ply").write_text(f"ply\nformat ascii 1.0\nelement vertex 2\n{columns}end_header\n{rows}")
    assert main(["run", str(tmp_path / "in.ply"), "-o", str(tmp_path / "out.stl"), "--voxel-size", "0.02"]) == 0
    assert volume(read_file(tmp_path / "out.stl")) == pytest.approx(BOTH, rel=0.01)


@pytest.mark.parametrize(
    ("output", "blend", "expected"), [("blocks", 0, 2e-3), ("blocks", 0.1, BOTH), ("points", 1, 2e-3)]
)
def test_cells_show_radii_only_with_a_blend(output, blend, expected):
    add_pair()
    report = run(0.1, point_blend=blend, output={"type": output}).voxelsmith.report
    assert report["volume"] == pytest.approx(expected, rel=0.1)


def test_points_of_no_size_count_for_nothing():
    add_pair([0.5, 0])
    assert run("10%").voxelsmith.report["voxel_size"] == pytest.approx(0.1)
    select(add(box((0, 0, 0), (1, 1, 1))), add_pair([0, 0]))
    assert run("10%").voxelsmith.report["voxel_size"] == pytest.approx(0.1)
    add_pair([0, 0], name="Nothing")
    add(box())
    assert volume_of(run(0.1, steps=[{"type": "difference", "operand": "Nothing"}])) == pytest.approx(8, rel=0.02)
    add_pair([0, 0])
    with pytest.raises(RuntimeError, match="radius of zero"):
        run()


def test_a_bad_radius_is_named():
    add_pair([0.5, np.nan])
    with pytest.raises(RuntimeError, match="point 1 is nan"):
        run()
