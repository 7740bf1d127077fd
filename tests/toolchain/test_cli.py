from support import run_python
from support.toolchain import awkward_library

from open3dlike.cli import main


def test_list(every_type_path, capsys):
    assert main(["list"]) == 0
    assert "\nknn_search(Tensor points, Tensor queries, int k, " in capsys.readouterr().out
    assert main(["list", str(every_type_path)]) == 0
    assert "\nsplit(Tensor x, int[] lengths) -> Tensor[] parts\n    Cut" in capsys.readouterr().out
    assert main(["list", "missing.so"]) == 1
    assert "missing.so: cannot be loaded" in capsys.readouterr().err


def test_list_groups_our_ops_by_family(capsys):
    main(["list"])
    groups = {each.split()[1]: each for each in capsys.readouterr().out.split("\n\n")}
    assert list(groups) == sorted(groups)
    assert "\nknn_search(" in groups["search"] and "\nbox_iou(" in groups["boxes"]


def test_text_that_the_terminal_cannot_show(built):
    code = "import runpy; runpy.run_module('open3dlike', run_name='__main__')"
    output = run_python(code, "list", awkward_library(built), PYTHONIOENCODING="ascii").stdout
    assert "and has \\xe9 " in output
