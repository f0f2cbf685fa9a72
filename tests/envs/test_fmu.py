"""FMI co-simulation units, which these tests compile and pack."""

import math
import re
import subprocess
import zipfile
from pathlib import Path

import fmpy
import pytest

import a3c
from support.commands import run
from support.unit import bursting, tank

HEADERS = Path(fmpy.__file__).parent / "c-code"
SOURCE = Path(__file__).parents[1] / "support/unit.c"
# In the order of unit.c.
VARIABLES = [
    ("tank.level", 'causality="output" initial="exact"'),
    ("target", 'causality="parameter" variability="fixed"'),
    ("pump", 'causality="input"'),
    ("brim", 'causality="parameter" variability="fixed"'),
    ("burst", 'causality="parameter" variability="fixed"'),
    ("clock", 'causality="local"'),
    ("open", 'causality="input" variability="discrete"'),
]


def description(version, interface="CoSimulation"):
    variables = ""
    for reference, (name, role) in enumerate(VARIABLES):
        attributes = f'name="{name}" valueReference="{reference}" {role}'
        if version == 2:
            kind = "Boolean" if name == "open" else "Real"
            variables += f'<ScalarVariable {attributes}><{kind} start="0"/></ScalarVariable>'
        else:
            variables += f'<{"Boolean" if name == "open" else "Float64"} {attributes} start="0"/>'
    return (
        f'<fmiModelDescription fmiVersion="{version}.0" modelName="tank" guid="1" instantiationToken="1">'
        f'<{interface} modelIdentifier="tank"/><DefaultExperiment stopTime="6"/>'
        f"<ModelVariables>{variables}</ModelVariables><ModelStructure/></fmiModelDescription>"
    )


@pytest.fixture(scope="module", params=[2, 3], ids="FMI {}".format)
def unit(request, tmp_path_factory):
    folder, version = tmp_path_factory.mktemp("unit"), request.param
    names = set(re.findall(r"TYPE +(fmi\w+);", (HEADERS / f"fmi{version}Functions.h").read_text()))
    rest = "".join(f"__attribute__((weak)) int {name}() {{ return 0; }}\n" for name in names)
    (folder / "rest.c").write_text(rest)
    words = ["cc", "-shared", "-fPIC", f"-DFMI={version}", f"-I{HEADERS}", SOURCE, "rest.c", "-lm"]
    subprocess.run([*words, "-o", "tank.so"], cwd=folder, check=True)
    with zipfile.ZipFile(folder / "tank.fmu", "w") as archive:
        archive.writestr("modelDescription.xml", description(version))
        platform = fmpy.platform if version == 2 else fmpy.platform_tuple
        archive.write(folder / "tank.so", f"binaries/{platform}/tank.so")
    return folder / "tank.fmu"


def test_an_episode_follows_the_units_own_solution_until_its_stop_time(unit):
    with tank(unit, reward=lambda values: values["time"] + values["pump"]) as env:
        for _ in range(2):
            assert env.reset()[0].tolist() == [0, 0]
            for step in range(1, 21):
                (level, _), reward, terminated, truncated, _ = env.step([0.5])
                assert level == pytest.approx(0.5 * (1 - math.exp(-0.3 * step)))
                assert (reward, terminated, truncated) == (pytest.approx(0.3 * step + 0.5), False, step == 20)


def test_a_boolean_input_is_rounded(unit):
    with tank(unit, inputs={"pump": (0, 1), "open": (0, 1)}) as env:
        env.reset()
        assert env.step([1, 0.4])[0][0] == 0 < env.step([1, 0.6])[0][0]


@pytest.mark.parametrize(
    "end", [{"start": lambda rng: {"brim": 0.4}}, {"terminated": lambda values: values["tank.level"] > 0.4}]
)
def test_the_unit_or_the_user_may_end_an_episode(unit, end):
    with tank(unit, **end) as env:
        env.reset()
        assert [env.step([1])[2] for _ in range(2)] == [False, True]


@pytest.mark.long
def test_it_trains_through_the_units_errors(unit):
    finished = a3c.train(bursting, env_args={"path": str(unit)}, workers=2, target_return=-2, run_dir="run")
    assert finished.outcome == "target" and "DoStep failed" in Path("run/log.txt").read_text()


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"inputs": {"pumps": (0, 1)}}, "unknown input of the unit 'pumps'; did you mean 'pump'"),
        ({"inputs": {"target": (0, 1)}}, "unknown input of the unit 'target'"),
        ({"inputs": ["pump"]}, "inputs must give each name its bounds"),
        ({"inputs": {"pump": (1, 0)}}, "inputs must give each name its bounds"),
        ({"outputs": ["tank.levl"]}, "did you mean 'tank.level'"),
        ({"step_size": 0}, "must be above 0"),
    ],
)
def test_a_mistake_in_the_arguments_is_named(unit, changes, said):
    with pytest.raises(a3c.UsageError, match=said):
        tank(unit, **changes)


@pytest.mark.parametrize(
    ("files", "said"),
    [
        ({}, "is missing, or is not an FMU"),
        ({"modelDescription.xml": description(2, "ModelExchange")}, "not a co-simulation unit"),
        ({"modelDescription.xml": description(2), "binaries/win32/tank.dll": ""}, "has no binary for"),
    ],
)
def test_a_unit_that_cannot_run_here_is_refused(files, said):
    with zipfile.ZipFile("other.fmu", "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    with pytest.raises(a3c.UsageError, match=said):
        tank("other.fmu")


@pytest.mark.long
def test_the_manuals_example_trains(unit):
    page = (Path(__file__).parents[2] / "docs/programs.md").read_text()
    Path("plant.py").write_text(re.search(r"```python\n(.*?)```", page, re.S)[1])
    Path("tank.fmu").write_bytes(unit.read_bytes())
    assert "finished its steps" in run(*re.search(r"^\$ a3c (.*)", page, re.M)[1].split()).stdout
