"""What the tests of the stand-ins need. Nothing here installs them in the tests' own process."""

import importlib
import importlib.util
import textwrap

import pytest

from support import run_python

#: Code that is the command `open3dlike`.
COMMAND = "import sys, open3dlike.cli; sys.exit(open3dlike.cli.main())"


def stand_in(name):
    """Our module for `name`, such as "spconv.pytorch". Skips where PyTorch is absent."""
    pytest.importorskip("torch")
    return importlib.import_module(f"open3dlike.compat.{name}")


def needs(*packages):
    """A mark that skips where one of the packages is absent, and imports none."""
    missing = [name for name in packages if not importlib.util.find_spec(name)]
    return pytest.mark.skipif(bool(missing), reason=f"needs {', '.join(missing)}")


def run_installed(code, *names, cuda_on_cpu=False, **environment):
    """Runs the code in a new process, after `install(*names)`."""
    install = f"import open3dlike.compat as c; c.install(*{names}, cuda_on_cpu={cuda_on_cpu})\n"
    return run_python(install + textwrap.dedent(code), **environment)
