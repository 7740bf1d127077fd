"""What several of the PyTorch tests need."""

from support import run_python


def run_script(path, *arguments, **environment):
    """Runs a file as the main module of a new process, so that spawned workers can import it."""
    code = "import runpy, sys; del sys.argv[0]; runpy.run_path(sys.argv[0], run_name='__main__')"
    return run_python(code, path, *arguments, **environment)
