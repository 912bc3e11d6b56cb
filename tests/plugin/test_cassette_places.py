"""Which files the plugin takes for its own."""

import pytest

pytestmark = pytest.mark.slow


def test_prune_follows_no_link(project):
    project.write("@pytest.mark.callsheet\ndef test_kept(): ask()")
    project.run("--callsheet=record").assert_outcomes(passed=1)
    folder = project.path / "cassettes/test_app"
    elsewhere = project.path / "elsewhere.json"
    elsewhere.write_bytes((folder / "test_kept.json").read_bytes())
    (folder / "test_gone.json").write_bytes(elsewhere.read_bytes())
    try:
        (folder / "test_linked.json").symlink_to(elsewhere)
    except OSError:
        pytest.skip("needs the right to make symbolic links")

    project.run("--callsheet-prune").assert_outcomes(passed=1)

    assert project.cassettes() == ["test_app/test_kept.json", "test_app/test_linked.json"]


def test_a_fixture_and_the_one_that_it_overrides_get_a_cassette_each(project):
    project.write('@pytest.fixture(scope="module")\ndef answer(): return ask("A")', "conftest.py")
    project.write(
        """
        @pytest.fixture(scope="module")
        def answer(answer): return ask("B")

        @pytest.mark.callsheet
        def test_answer(answer): pass
        """
    )
    project.run("--callsheet=record").assert_outcomes(passed=1)
    assert project.cassettes() == ["test_app/fixture+answer+1.json", "test_app/fixture+answer.json"]
    project.run().assert_outcomes(passed=1)
