"""`open3dlike describe` and `open3dlike diff`."""

import json

import pytest
from support import ROOT, TESTS
from support.toolchain import EXAMPLES, OVERLAY, awkward_library, command, gen, write

from open3dlike import ops


@pytest.fixture
def describe(capsys):
    def run(*words):
        assert command("describe", *words) == 0
        output = capsys.readouterr()
        run.reports = [line.split(": ", 2)[2] for line in output.err.splitlines()]
        document = json.loads(output.out, parse_constant=pytest.fail)
        assert document["format_version"] == 1
        return {op["name"]: op for op in document["ops"]}

    return run


def columns(op, *keys):
    return [tuple(each.get(key) for key in keys) for each in op["arguments"]]


def test_the_catalogue_of_a_library(describe, every_type_path):
    found = describe(every_type_path)
    assert list(found) == sorted(found)
    assert columns(found["shrinkage"], "name", "type", "index", "optional", "default") == [
        ("x", "INPUT_TENSOR", 0, False, None),
        ("lambda", "DOUBLE", 0, True, 1.0),
        ("mode", "STRING", 0, True, "soft"),
        ("weights", "INPUT_TENSOR", 1, True, None),
        ("return_mask", "BOOL", 0, True, False),
        ("y", "OUTPUT_TENSOR", 0, False, None),
        ("mask", "OUTPUT_TENSOR", 1, True, None),
    ]
    assert columns(found["split"], "is_array") == [(False,), (True,), (True,)]


def test_pbtxt_parses_as_protobuf(describe, capsys):
    pytest.importorskip("google.protobuf")
    from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format

    kinds = "FLOAT DOUBLE INT32 INT64 BOOL DATA_TYPE INPUT_TENSOR OUTPUT_TENSOR STRING".split()  # noqa: SIM905
    values = " ".join(f'value {{ name: "{name}" number: {i} }}' for i, name in enumerate(kinds))
    definition = f"""
        name: "ops.proto" syntax: "proto3"
        enum_type {{ name: "ArgType" {values} }}
        enum_type {{ name: "Declaration" value {{ name: "CUSTOM_OP_IMPL" number: 0 }} }}
        message_type {{ name: "Arg"
            field {{ name: "name" number: 1 type: TYPE_STRING }}
            field {{ name: "argType" number: 10 type_name: "ArgType" }}
            field {{ name: "argIndex" number: 11 type: TYPE_INT32 }}
            field {{ name: "argOptional" number: 13 type: TYPE_BOOL }}
            field {{ name: "isArray" number: 15 type: TYPE_BOOL }} }}
        message_type {{ name: "Op"
            field {{ name: "name" number: 1 type: TYPE_STRING }}
            field {{ name: "argDescriptor" number: 2 type_name: "Arg" label: LABEL_REPEATED }}
            field {{ name: "opDeclarationType" number: 3 type_name: "Declaration" }} }}
        message_type {{ name: "List"
            field {{ name: "opList" number: 1 type_name: "Op" label: LABEL_REPEATED }} }}
    """
    pool = descriptor_pool.DescriptorPool()
    pool.Add(text_format.Parse(definition, descriptor_pb2.FileDescriptorProto()))
    message = message_factory.GetMessageClass(pool.FindMessageTypeByName("List"))()
    assert command("describe", "--format", "pbtxt") == 0
    text_format.Parse(capsys.readouterr().out, message)
    parsed = {
        op.name: [
            (each.name, kinds[each.argType], each.argIndex, each.argOptional, each.isArray)
            for each in op.argDescriptor
        ]
        for op in message.opList
    }
    keys = "name", "type", "index", "optional", "is_array"
    assert parsed == {name: columns(op, *keys) for name, op in describe().items()}


def test_scanning_c_gives_what_compiling_it_does(describe, every_type_path, built):
    assert describe(EXAMPLES / "every_type.c") == describe(every_type_path)
    assert describe(TESTS / "native/awkward.c") == describe(awkward_library(built))
    ours = describe(*(ROOT / "src/ops/boxes").glob("*.c"))
    assert "box_iou" in ours and ours.items() <= describe().items()


def test_the_ways_to_write_a_declaration_in_c(describe, tmp_path):
    write(tmp_path / "shared.h", '#pragma once\n#define RESULT " -> " \\\n  "int"\n')
    source = r"""
        #include "shared.h"
        #include <open3dlike/op.h>
        #define OP(name, ...) const o3l_op name##_op = {#name "(" __VA_ARGS__ ")" RESULT, 0, 0, f};
        OP(by_macro, "int a, " /* "int b, " */ "str s='//\x41'")
        // const o3l_op commented = {"commented() -> ()"};
        #if 1 > 2
        OP(unused)
        #elif defined(RESULT) && O3L_MAX_RANK > 2 * 8
        OP(chosen)
        #else
        OP(passed_over)
        #endif
        static const char text[] = "named() -> ()";
        extern const o3l_op elsewhere;
        static o3l_op const table[] = {{text, NULL, NULL, f},
                                       {.run = f, .signature = "last() -> ()"}};
        const o3l_op in_any_order = {.signature = "mixed() -> ()", .names = mixed_names,
                                     .choices = {a, b}, .run = f, .contract = "internal"};
        O3L_LIBRARY(&(const o3l_op){.signature = "in_place() -> ()", "internal", .run = f})
    """
    (tmp_path / "ops.c").write_text(source, "utf-8-sig", newline="\r\n")
    found = describe(tmp_path / "ops.c")
    assert list(found) == ["by_macro", "chosen", "in_place", "last", "mixed", "named"]
    assert columns(found["by_macro"], "name", "default")[:2] == [("a", None), ("s", "//A")]
    assert found["in_place"]["internal"] and found["mixed"]["internal"]


@pytest.mark.parametrize("target", ["pyi", "python"])
def test_generated_files_agree_with_their_library(
    describe, built, every_type_path, tmp_path, target
):
    stub = tmp_path / ("ops.pyi" if target == "pyi" else "ops.py")
    for words in [ops.__file__], [every_type_path], [awkward_library(built)]:
        assert gen(target, *words, "-o", tmp_path) == 0
        assert list(describe(stub)) == list(describe(*words))
        assert describe(stub, *words) == describe(*words, stub) and describe.reports == []


def test_the_heavier_source_wins_and_disagreements_are_reported(describe, tmp_path, capsys):
    source = write(
        tmp_path / "a.c", 'o3l_op a = {"find_all(Tensor in, int max_count=8) -> Tensor y"};'
    )
    stub = write(
        tmp_path / "a.pyi",
        "def findAll(in_: np.ndarray, maxCount: int = 9, fast: bool = ...) -> 'Tensor': ...\n"
        "def other(x: Optional[List[float]] = None) -> tuple[int, str]: ...\n",
    )
    found = describe(stub, source)
    assert columns(found["find_all"], "name", "default") == [
        ("in", None),
        ("max_count", 8),
        ("fast", None),
        ("y", None),
    ]
    assert columns(found["other"], "name", "kind", "is_array") == [
        ("x", "float", True),
        ("out0", "int", False),
        ("out1", "str", False),
    ]
    assert describe.reports == [
        f"find_all: max_count: default is 8 in {source}, but 9 in {stub}",
        f"find_all: fast is in {stub}, but not in {source}; it is added",
    ]
    assert command("describe", "--strict", stub, source) == 1 and not capsys.readouterr().out


def test_a_gap_in_the_indices_is_an_error(tmp_path, capsys):
    source = write(tmp_path / "a.c", 'o3l_op a = {"f(int a, float b) -> ()"};')
    stub = write(tmp_path / "a.pyi", "def f(a: int, b: int, c: int) -> None: ...")
    assert command("describe", source, stub) == 1
    assert (
        "op 'f': the INT64 indices have a gap or a repeat: a = 0, c = 2" in capsys.readouterr().err
    )


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.c", "int x;", "found no ops"),
        ("a.c", "o3l_op a = {SIGNATURE};", "cannot tell what text 'SIGNATURE' stands for"),
        ("a.c", 'o3l_op a = {"f(long x) -> ()"};', "op 'f': signature, line 1, column 3"),
        ("a.c", 'o3l_op a = {"f() -> ()"', "a '{' is never closed"),
        ("a.c", '#include "absent.h"', "does not compile"),
        ("a.c", "o3l_op a = {.name = 1};", "an o3l_op has no field '.name'"),
        ("a.pyi", "def f(x) -> None: ...", "line 1: f: 'x' has no annotation"),
        (
            "a.pyi",
            "def f(x: dict) -> None: ...",
            "line 1: f: no op takes or returns the type `dict`",
        ),
        ("a.pyi", "\ndef f(", "line 2: not Python"),
        ("a.json", "{", "is not JSON"),
        ("a.json", "[]", "is not an op catalogue"),
        ("a.json", '{"format_version": 2}', "needs a newer open3dlike"),
        ("a.json", '{"format_version": 1, "ops": [{"name": 3}]}', "ops[0].name: expected a string"),
    ],
)
def test_bad_sources(tmp_path, capsys, name, text, message):
    assert command("describe", write(tmp_path / name, text)) == 1
    assert f"{name}: {message}" in capsys.readouterr().err
    assert command("diff", tmp_path / name) == 2


def test_a_stored_catalogue_still_opens(tmp_path, capsys):
    """Users have files like this one. Never change it."""
    stored = """{"format_version": 1, "ops": [{"name": "f", "from_a_later_release": 1,
        "internal": false, "list_result": false, "requirements": [], "gradients": [], "arguments": [
        {"name": "x", "type": "DOUBLE", "index": 0, "is_array": false, "optional": true,
         "default": "inf", "kind": "float", "nullable": false, "keyword_only": false,
         "rule": {"low": {"value": "0", "included": true}}}]}]}"""
    source = write(tmp_path / "f.c", 'o3l_op f = {"f(float x=inf) -> ()", "x: >= 0"};')
    assert command("diff", write(tmp_path / "f.json", stored), source) == 0
    assert capsys.readouterr().out == "0 breaking, 0 compatible\n"


OLD = (
    "f(Tensor x, int k=1, str m='a', *, float? r=None) -> (Tensor y, Tensor? z)",
    "x: f32 | f64 [N, 3]; k: >= 1; m: 'a' | 'b'; r: > 1e-3; -> y: i32[N]",
)


@pytest.mark.parametrize(
    ("old", "new", "breaks", "message"),
    [
        ("[N", "[Count", False, "0 breaking, 0 compatible"),
        ("f(", "g(", True, "f: is gone"),
        ("r=None", "r=None, int n=0", False, "argument n is new"),
        ("r=None", "r=None, int n", True, "argument n is new and required"),
        ("int k=1", "int n=0, int k=1", True, "argument k moved from place 1 to 2"),
        ("k", "count", True, "argument k is gone"),
        ("k=1", "k=2", True, "default went from 1 to 2"),
        ("k=1", "k", True, "lost its default"),
        ("int k", "float k", True, 'kind went from "int" to "float"'),
        ("str m='a', *", "*, str m='a'", True, "keyword_only"),
        (" *,", "", False, "keyword_only"),
        ("int k", "int? k", False, "nullable"),
        ("Tensor y", "Tensor? y", True, "result y: nullable"),
        ("Tensor? z", "Tensor z", False, "result z: nullable"),
        ("? z", "? z, int n", True, "results went from"),
        ("| 'b'", "| 'b' | 'c'", False, "choices"),
        (" | 'b'", "", True, "choices"),
        ("f32 | f64", "f32", True, "dtypes"),
        ("f32 | f64", "any", False, "dtypes"),
        ("i32", "i64", True, "result y: dtypes"),
        ("[N, 3]", "[N, 4]", True, "shapes"),
        ("[N, 3]", "[N, 3] | [N, 4]", False, "shapes"),
        ("[N, 3]", "[N, 3] finite", True, "finite"),
        (">= 1", ">= 0", False, "low"),
        (">= 1", "> 1", True, "low"),
        ("1e-3", "-1e-4", False, "low"),
        ("k: >= 1", "k: >= 1; require N > 0", True, "requirement N > 0 is new"),
        ("k: >= 1", "k: >= 1; internal", True, "f: is gone"),
    ],
)
def test_diff(declare, capsys, old, new, breaks, message):
    changed = tuple(text.replace(old, new) for text in OLD)
    assert changed != OLD
    assert command("diff", declare(OLD).__file__, declare(changed).__file__) == breaks
    assert message in capsys.readouterr().out


def test_legacy_names_keep_a_renaming_compatible(every_type_path, tmp_path, capsys):
    pytest.importorskip("yaml")
    assert command("describe", every_type_path, "-o", tmp_path / "old.json") == 0
    renaming = "{name: cut, legacy_names: split, arguments: {x: {name: a, legacy_names: x}}}"
    overlay = write(tmp_path / "a.yaml", f"ops: {{split: {renaming}}}")
    assert command("diff", tmp_path / "old.json", every_type_path, "--overlay", overlay) == 0
    assert "split: argument x is now a legacy name of a" in capsys.readouterr().out
    assert command("diff", tmp_path / "old.json", every_type_path, "--overlay", OVERLAY) == 1
    assert "BREAKS shrinkage: argument lambda moved" in capsys.readouterr().out
