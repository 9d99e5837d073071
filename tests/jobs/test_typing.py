from pathlib import Path

from tests.support.scripts import python

PROGRAM = Path(__file__).with_name("typed_program.py")


def test_a_user_s_program_passes_strict_mypy_and_each_mistake_in_it_is_seen():
    # Strict mode reports an ignore that has no error to hide.
    report = python(
        "-m", "mypy", "--strict", "--follow-imports=silent", PROGRAM, cwd=PROGRAM.parents[2]
    )
    assert report.startswith("Success")
