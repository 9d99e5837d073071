"""Running a user's program in a process of its own."""

import os
import subprocess
import sys
import textwrap


def python(*arguments, cwd, env=None):
    """What the program printed. It must succeed."""
    ran = subprocess.run(
        [sys.executable, *map(str, arguments)],
        cwd=cwd,
        env=os.environ | (env or {}),
        capture_output=True,
        text=True,
        timeout=90,
    )
    assert ran.returncode == 0, ran.stdout + ran.stderr
    return ran.stdout


def run_script(source, folder, env=None):
    (folder / "script.py").write_text(textwrap.dedent(source))
    return python("script.py", cwd=folder, env=env)
