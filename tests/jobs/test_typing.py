import json
import sys
from pathlib import Path

from tests.support.scripts import python

PROGRAM = Path(__file__).with_name("typed_program.py")


def test_a_user_s_program_passes_strict_mypy_and_each_mistake_in_it_is_seen():
    # Strict mode reports an ignore that has no error to hide.
    report = python(
        "-m", "mypy", "--strict", "--follow-imports=silent", PROGRAM, cwd=PROGRAM.parents[2]
    )
    assert report.startswith("Success")


def test_pyright_sees_the_same_mistakes_and_no_others(tmp_path):
    settings = {"include": ["program.py"], "extraPaths": [str(PROGRAM.parents[2])]}
    settings["reportUnnecessaryTypeIgnoreComment"] = "error"
    (tmp_path / "pyrightconfig.json").write_text(json.dumps(settings))
    (tmp_path / "program.py").write_text(PROGRAM.read_text())
    offline = {"PYRIGHT_PYTHON_IGNORE_WARNINGS": "1"}
    report = python("-m", "pyright", "--pythonpath", sys.executable, cwd=tmp_path, env=offline)
    assert "0 errors" in report
