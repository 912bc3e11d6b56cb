"""What users install, away from the checkout."""

import os
import shutil
import subprocess
import sys

import pytest
from shared_data import ROOT

import callsheet


def test_every_public_name_loads():
    assert [name for name in callsheet.__all__ if not callable(getattr(callsheet, name))] == []


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_examples_run_on_an_installed_copy(tmp_path, source):
    pytest.importorskip("hatchling", reason="needs the `test` extra")

    def run(*command, **options):
        return subprocess.run(command, check=True, capture_output=True, text=True, **options).stdout

    copy, site, elsewhere = (tmp_path / name for name in ("copy", "site", "elsewhere"))
    shutil.copytree(ROOT / "src", copy / "src")
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, copy)
    pip, offline = (sys.executable, "-m", "pip"), ("--no-index", "--no-deps", "--no-build-isolation")
    if source == "wheel":
        run(*pip, "wheel", *offline, "--wheel-dir", tmp_path, copy)
        [package] = tmp_path.glob("*.whl")
    else:
        for command in (["init"], ["add", "."], ["commit", "-m", "copy"]):
            run("git", "-c", "user.name=test", "-c", "user.email=test@example.invalid", *command, cwd=copy)
        package = f"git+{copy.as_uri()}"
    run(*pip, "install", *offline, "--target", site, package)

    for name in ("examples", "cassettes"):
        shutil.copytree(ROOT / name, elsewhere / name)
    (elsewhere / "pytest.ini").touch()
    (elsewhere / "conftest.py").write_text("import callsheet\ndef pytest_report_header(): return callsheet.__file__")
    environment = {name: value for name, value in os.environ.items() if "OPENAI" not in name} | {
        "PYTHONPATH": str(site)
    }
    printed = run(sys.executable, "-m", "pytest", "-m", "callsheet", cwd=elsewhere, env=environment)
    assert str(site / "callsheet") in printed
    assert " 6 passed" in printed
    assert (site / "callsheet" / "py.typed").exists()


@pytest.mark.slow
def test_a_cassette_needs_neither_the_simulator_nor_hypothesis():
    program = (
        "import sys; from callsheet import use_cassette; print({'hypothesis', 'callsheet._simulator'} & {*sys.modules})"
    )
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout == "set()\n"
