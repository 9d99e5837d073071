import importlib
import subprocess
import sys

import pytest

OPTIONAL = ("jinja2", "starlette", "uvicorn", "prometheus_client", "opentelemetry")


@pytest.mark.parametrize(
    ("module", "absent", "extra"),
    [
        ("queuety_async.dashboard", "starlette", "dashboard"),
        ("queuety_async.dashboard", "jinja2", "dashboard"),
        ("queuety_async.dashboard", "uvicorn", "dashboard"),
        ("queuety_async.integrations.prometheus", "prometheus_client", "prometheus"),
        ("queuety_async.integrations.otel", "opentelemetry", "otel"),
    ],
)
def test_a_missing_extra_says_how_to_install_it(monkeypatch, module, absent, extra):
    importlib.import_module(module)
    for name in list(sys.modules):
        if name.startswith(module):
            monkeypatch.delitem(sys.modules, name)
        elif name.partition(".")[0] == absent:
            monkeypatch.setitem(sys.modules, name, None)
    with pytest.raises(ImportError, match=rf'^{absent} is not .* pip install "\.\[{extra}\]"$'):
        importlib.import_module(module)


def test_the_core_imports_no_extra():
    program = f"import queuety_async, sys; print(sorted(sys.modules.keys() & {OPTIONAL}))"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[]\n"
