"""The default number of threads, and the limits of a container."""

import ctypes

import pytest
from support import ROOT, compile_library, needs_linux, run_python

COUNT = "import open3dlike; print(open3dlike.get_num_threads())"
V1_CPU = "30 2 0:26 {} /sys/fs/cgroup/cpu,cpuacct rw shared:9 - cgroup cgroup rw,cpu,cpuacct\n"
V1_OTHERS = (
    "29 2 0:25 / /sys/fs/cgroup/cpuset rw - cgroup cgroup rw,cpuset\n"
    "31 2 0:27 / /sys/fs/cgroup/memory rw - cgroup cgroup rw,memory\n"
)
V2 = "32 2 0:28 / /sys/fs/cgroup rw - cgroup2 cgroup2 rw,nsdelegate\n"


def quota(folder, cpus):
    return {f"{folder}/cpu.cfs_quota_us": cpus * 1000, f"{folder}/cpu.cfs_period_us": 1000}


@pytest.fixture(scope="module")
def cgroup(built):
    runtime = ROOT / "src/runtime"
    path = compile_library(built / "cgroup.so", runtime / "platform/cgroup.c", f"-I{runtime}")
    return ctypes.CDLL(str(path))


@needs_linux
@pytest.mark.parametrize(
    ("groups", "mounts", "files", "cpus", "memory"),
    [
        ("0::/a/b", V2, {"a/b/cpu.max": "max 100", "a/cpu.max": "250 100"}, 2.5, 64),
        ("0::/a/b", V2, {"a/b/memory.max": 9, "a/memory.max": "max", "memory.max": 20}, 64, 9),
        ("0::/", V2, {"cpu.max": "9000 100", "memory.max": 30}, 64, 30),
        ("3:cpu,cpuacct:/", V1_CPU.format("/"), quota("cpu,cpuacct", 3), 3, 64),
        ("3:cpu,cpuacct:/", V1_CPU.format("/"), quota("cpu,cpuacct", -1), 64, 64),
        (
            "4:cpuset:/x\n3:cpu,cpuacct:/docker/id/job\n2:memory:/m",
            V1_OTHERS + V1_CPU.format("/docker/id"),
            quota("cpu,cpuacct", 8)
            | quota("cpu,cpuacct/job", 2)
            | quota("cpuset/x", 1)
            | {"memory/m/memory.limit_in_bytes": 5},
            2,
            5,
        ),
        ("3:cpu,cpuacct:/", V1_CPU.format("/docker/id"), quota("cpu,cpuacct", 4), 4, 64),
        ("damaged", "damaged - cgroup2 \n", {}, 64, 64),
    ],
)
def test_cgroup_limits(cgroup, tmp_path, groups, mounts, files, cpus, memory):
    files = {f"sys/fs/cgroup/{name}": value for name, value in files.items()}
    for name, value in (
        files | {"proc/self/cgroup": groups, "proc/self/mountinfo": mounts}
    ).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{value}\n")
    for function, wanted in (cgroup.cgroup_limit_cpus, cpus), (cgroup.cgroup_limit_memory, memory):
        function.restype = ctypes.c_double
        assert function(bytes(tmp_path), ctypes.c_double(64)) == wanted


@needs_linux
def test_the_runtime_obeys_the_cgroup(tmp_path):
    runtime = ROOT / "src/runtime"
    (tmp_path / "tight.c").write_text(
        "double cgroup_limit_cpus(const char *root, double most) { return 0.5; }\n"
        "double cgroup_limit_memory(const char *root, double most) { return -1e18; }\n"
    )
    sources = runtime / "platform/linux.c", tmp_path / "tight.c"
    path = compile_library(tmp_path / "linux.so", *sources, f"-I{runtime}", "-w")
    platform = ctypes.CDLL(str(path))
    platform.platform_memory_bytes.restype = ctypes.c_int64
    assert platform.platform_cpu_count() == 1
    assert platform.platform_memory_bytes() < 0  # Whatever swap adds.


def test_openmp_s_variable_is_the_default():
    def count(omp, own=""):
        return int(run_python(COUNT, OMP_NUM_THREADS=omp, OPEN3DLIKE_NUM_THREADS=own).stdout)

    assert (count("37"), count("37,2"), count("37", own="5")) == (37, 37, 5)
    assert count("37x") == count("") != 37


@needs_linux
def test_a_limit_that_has_ended_is_no_choice_of_the_user():
    pytest.importorskip("threadpoolctl")
    pytest.importorskip("torch")
    code = """
        import threadpoolctl, torch
        import open3dlike, open3dlike.threadpoolctl

        with threadpoolctl.threadpool_limits(2):
            print(open3dlike.get_num_threads())
        print(open3dlike.get_num_threads())
        collate = lambda batch: open3dlike.get_num_threads()
        print(*torch.utils.data.DataLoader([0], num_workers=1, collate_fn=collate))
    """
    done = run_python(code, OMP_NUM_THREADS="3", OPEN3DLIKE_NUM_THREADS="")
    assert done.stdout.split() == ["2", "3", "1"]
