"""Every corrupted file that a user can supply gives either a result or a clear error."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import jink
from jink.deploy.logs import Log
from jink.deploy.topics import TopicNames
from jink.policies.loading import SHIPPED
from jink.sensors.camera import find_camera
from jink.studies.design import load_design
from jink.tasks import make_task
from jink.training.config import RunConfig
from jink.training.settings_file import read_settings_file
from jink.vehicles.car.config import find_car
from jink.vehicles.quadrotor.config import find_quadrotor
from jink.worlds.loaders.sdf import Sdf
from jink.worlds.registry import find_source
from jink.worlds.three_d.registry import find_source_3d
from tests.factories import write_map

ROOT = Path(__file__).parents[1]
EXAMPLES = ROOT / "examples"
SDF_TEXT = """<sdf version="1.6"><world name="w"><model name="m"><pose>1 2 0 0 0 0.5</pose><link name="l">
<collision name="a"><geometry><box><size>1 2 1</size></box></geometry></collision>
<collision name="b"><pose>3 0 0 0 0 0</pose>
<geometry><cylinder><radius>0.5</radius><length>1</length></cylinder>
</geometry></collision></link></model></world></sdf>"""
EDGE_CASE_VALUES = [
    *("0", "-1", "1e308", "-1e308", "1e-308", "nan", "inf", "9" * 30),
    *("", "[]", '"x"', "true", "{}", "[[1]]"),
    *('"~no-such-user/x.csv"', r'"x\u0000.sdf"'),
]
# A number or a quoted string.
VALUE_PATTERN = re.compile(r'(?<![\w.])\d[\d.]*|"[^"]*"')


def read_world(path):
    return find_source(path).generate_world(np.random.default_rng(0))


def read_world_3d(path):
    return find_source_3d(path).generate_world(np.random.default_rng(0))


def read_settings(path):
    return RunConfig.resolve(read_settings_file(Path(path)).values)


def read_waypoints(path):
    return make_task("navigate", {"world": "room.sdf", "waypoints": path})


def read_dynabarn(path):
    return find_source(Path(path).parent).load_courses(range(1))


def read_mesh(path):
    mesh = f"<mesh><uri>{path}</uri></mesh>"
    Path("mesh.sdf").write_text(SDF_TEXT.replace("<box><size>1 2 1</size></box>", mesh))
    return Sdf(path="mesh.sdf")._load_file()  # without the cache, since the timestamps are too coarse


def read_log(path):
    return list(Log(Path(path), TopicNames()))


def classify_read(reader, path):
    try:
        reader(path)
    except jink.JinkError as error:
        return "rejected" if str(error) else "empty message"
    return "accepted"


def list_text_cases():
    """Return the name, a valid text and the reader of each kind of text file."""
    examples = {
        "workshop.toml": read_world_3d,
        "crowd.toml": read_world,
        "race_car.toml": find_car,
        "racer.toml": find_quadrotor,
    }
    trajectory = "size_m = 9\n[[trajectory]]\nradius_m = 1\nkeyframes = [[0, 2, 1], [4, 3, 1]]"
    mixture = 'generator = "mixture"\nworlds = ["door", {generator = "sdf-3d", path = "room.sdf"}]'
    study = 'task = "drive"\nseeds = 4\narms.a.policy = "drive"\narms.b.gamma = 0.9\ntest.world = "maze"'
    return [
        *((name, (EXAMPLES / name).read_text(), reader) for name, reader in examples.items()),
        ("moving.toml", trajectory, read_world),
        ("mixture.toml", f"{mixture}\nweights = [0, 2]", read_world_3d),
        ("hall.toml", 'generator = "hall"\nlength_m = 20\npillars = 3\nopening_m = [1, 2]', read_world_3d),
        ("camera.toml", "rows = 8\nfov_deg = [60, 45]\nrange_m = 4", find_camera),
        ("settings.toml", 'task = "fly3d"\ncamera = "tof"\nworld = "door"\nsteps = 1000', read_settings),
        ("study.toml", study, load_design),
        ("room_3d.sdf", SDF_TEXT, read_world_3d),
        ("line.csv", "x,y,right,left\n0,0,1,1\n9,0,1,1\n9,9,1,1\n0,9,1,1\n", read_world),
        ("route.csv", "name,x,y\ndoor,3.5,-1\ndesk,2,4\n", read_waypoints),
        ("world_0.json", '{"obstacles": [[[0, 1.5, 2], [5.5, -3, 2]]]}', read_dynabarn),
        ("part.obj", "v 0 0 0\nv 1 0 0\nv 0 1 0\nv 0 0 1\nf 1 2 4\nf 2 3 4\nf 3 1 4\n", read_mesh),
    ]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ["yard.toml", "buggy.toml", "map.yaml", "room.sdf"])
def test_edge_case_value_in_text_file_is_accepted_or_rejected(name):
    write_map(np.full((30, 30), 254))
    Path("room.sdf").write_text(SDF_TEXT)
    text = (EXAMPLES / name if name.endswith(".toml") else Path(name)).read_text()
    outcomes = set()
    for match in re.finditer(r"(?<![\w.])\d[\d.]*", text):
        for value in EDGE_CASE_VALUES:
            Path(name).write_text(text[: match.start()] + value + text[match.end() :])
            outcomes.add(classify_read(find_car if name == "buggy.toml" else read_world, name))
    assert outcomes == {"accepted", "rejected"}


def mutate_bytes(content, rng):
    """Return `content` with a run of bytes replaced, deleted or repeated many times."""
    start = rng.integers(len(content))
    stop = start + rng.integers(1, 12)
    replacements = [
        rng.bytes(stop - start),
        b"\xff" * (stop - start),
        b"",
        content[start:stop] * 10 ** rng.integers(1, 5),
    ]
    return content[:start] + replacements[rng.integers(len(replacements))] + content[stop:]


def fuzz_readers(iteration_count):
    write_map(np.full((8, 8), 254))
    Path("room.sdf").write_text(SDF_TEXT)
    rng = np.random.default_rng(0)
    readers = {
        SHIPPED["flip"]: jink.load_policy,
        ROOT / "tests/formats/1/run.lcmlog": read_log,
        EXAMPLES / "yard.toml": read_world,
        Path("map.yaml"): read_world,
        Path("room.sdf"): read_world,
    }
    for source, reader in readers.items():
        content = source.read_bytes()
        path = Path("fuzzed").with_suffix(source.suffix)
        outcomes = set()
        for _ in range(iteration_count):
            path.write_bytes(mutate_bytes(content, rng))
            outcomes.add(classify_read(reader, path))
        assert outcomes - {"accepted"} == {"rejected"}
    for name, text, reader in list_text_cases():
        Path(name).write_text(text)
        reader(name)
        outcomes = set()
        matches = list(VALUE_PATTERN.finditer(text))
        for index in range(iteration_count // 4):
            match = matches[rng.integers(len(matches))]
            edited_text = text[: match.start()] + rng.choice(EDGE_CASE_VALUES) + text[match.end() :]
            Path(name).write_bytes(edited_text.encode() if index % 2 else mutate_bytes(text.encode(), rng))
            os.utime(name, (index, index))  # a changed timestamp invalidates the cached world
            outcomes.add(classify_read(reader, name))
        assert outcomes - {"accepted"} == {"rejected"}, name


@pytest.mark.parametrize("path", ["~no-such-user/x", "x\0"])
@pytest.mark.parametrize(
    "arguments",
    [
        ("eval", "{}.npz"),
        ("world", "{}.sdf"),
        ("study", "{}.toml"),
        ("train", "--settings", "{}.toml"),
        ("list", "flip", "--vehicle", "{}.toml"),
        ("replay", "flip", "--out", "{}.d/page.html"),
    ],
)
def test_invalid_path_gives_one_line_error(run_command, arguments, path):
    exit_code, _, stderr = run_command(*(argument.format(path) for argument in arguments))
    assert (exit_code, stderr.count("\n")) == (1, 1)
    assert repr(path)[1:-1] in stderr


@pytest.mark.skipif(sys.platform != "linux", reason="other systems do not enforce the memory limit")
@pytest.mark.parametrize("iteration_count", [200, pytest.param(10_000, marks=pytest.mark.long)])
def test_readers_finish_within_memory_and_time_limits(iteration_count):
    program = f"""
import resource
resource.setrlimit(resource.RLIMIT_DATA, [2**30] * 2)
resource.setrlimit(resource.RLIMIT_CPU, [{30 + iteration_count // 20}] * 2)
from tests.test_fuzzing import fuzz_readers
fuzz_readers({iteration_count})
"""
    python_path = os.pathsep.join([str(ROOT), str(Path(jink.__file__).parents[1])])
    environment = os.environ | {"PYTHONPATH": python_path, "OPENBLAS_NUM_THREADS": "1"}
    assert subprocess.run([sys.executable, "-c", program], env=environment, check=False).returncode == 0


@pytest.mark.parametrize("name", ["policy.npz", "map.pgm", "map.png"])
def test_corrupted_binary_file_is_accepted_or_rejected(name):
    rng = np.random.default_rng(0)
    is_map = name.startswith("map")
    path = write_map(np.full((8, 8), 254), suffix=Path(name).suffix) if is_map else name
    content = np.fromfile(name if is_map else SHIPPED["flip"], np.uint8)
    outcomes = set()
    for _ in range(150):
        corrupted = content.copy()
        offsets = rng.integers(-150, 150, 2).clip(1 - len(content), len(content) - 1)
        corrupted[offsets] = rng.integers(256, size=2)
        corrupted[: rng.choice([len(content), rng.integers(len(content))])].tofile(name)
        outcomes.add(classify_read(read_world if is_map else jink.load_policy, path))
    assert "rejected" in outcomes
    assert "empty message" not in outcomes
