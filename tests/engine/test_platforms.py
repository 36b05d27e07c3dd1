"""Tests the SIMD targets that are built for each platform, and CPU feature detection."""

import platform
import runpy
import subprocess
import sys
from pathlib import Path
from unittest.mock import Mock

import pytest

import proxim as px
from proxim._engine import cpu

X86_TARGETS = ["avx2", "avx2_vnni", "avx512", "avx512_vnni"]


@pytest.fixture(scope="module")
def setup_globals():
    pytest.importorskip("Cython")
    return runpy.run_path(str(Path(__file__).parents[2] / "setup.py"))


@pytest.fixture(scope="module")
def get_simd_targets(setup_globals):
    return setup_globals["get_simd_targets"]


@pytest.mark.parametrize(
    ("target", "simd_targets"),
    [
        ("linux-x86_64", ["baseline", *X86_TARGETS]),
        ("freebsd-14.1-RELEASE-amd64", ["baseline", *X86_TARGETS]),
        ("win-amd64", ["baseline", *X86_TARGETS]),
        ("-arch x86_64", ["baseline", *X86_TARGETS]),
        ("linux-aarch64", ["baseline", "neon_dotprod"]),
        ("macosx-11.0-arm64", ["baseline", "neon_dotprod"]),
        ("win-arm64", ["baseline", "neon_dotprod"]),
        ("macosx-10.13-universal2", ["baseline", *X86_TARGETS, "neon_dotprod"]),
        ("-arch arm64 -arch x86_64", ["baseline", *X86_TARGETS, "neon_dotprod"]),
        ("linux-ppc64le", []),
        ("win32", []),
    ],
)
def test_simd_targets_per_platform(get_simd_targets, target, simd_targets):
    assert list(get_simd_targets(target)) == ["plain", *simd_targets]


def test_universal_build_scopes_flags_by_architecture(get_simd_targets):
    universal_targets = get_simd_targets("macosx-10.13-universal2")
    for architecture in ("x86_64", "arm64"):
        for simd_target, flags in list(get_simd_targets(architecture).items())[2:]:
            assert universal_targets[simd_target][1::2] == flags
            assert set(universal_targets[simd_target][::2]) == {f"-Xarch_{architecture}"}


@pytest.mark.parametrize(
    ("target", "features", "expected"),
    [
        ("linux-x86_64", [], ["baseline"]),
        ("linux-x86_64", ["AVX", "AVX2"], ["avx2", "avx2_vnni"]),
        ("linux-x86_64", ["X86_V3", "X86_V4"], ["avx512", "avx512_vnni"]),
        ("linux-aarch64", ["X86_V3"], ["baseline", "neon_dotprod"]),
        ("linux-ppc64le", ["VSX"], []),
    ],
)
def test_source_install_selects_native_targets(
    setup_globals, get_simd_targets, monkeypatch, target, features, expected
):
    monkeypatch.setattr("numpy.show_config", lambda mode: {"SIMD Extensions": {"found": features}})
    assert setup_globals["list_native_targets"](get_simd_targets(target)) == ["plain", *expected]


def test_extension_targets_agree_with_runtime(setup_globals):
    assert setup_globals["BASE_TARGETS"] == cpu.BASE_TARGETS
    for simd_target, base_target in cpu.BASE_TARGETS.items():
        assert cpu.REQUIRED_FEATURES[base_target] < cpu.REQUIRED_FEATURES[simd_target]


def test_compiled_features_are_checked_at_runtime(get_simd_targets):
    assert set(get_simd_targets("universal2")) == set(cpu.REQUIRED_FEATURES)
    for simd_target in X86_TARGETS:
        assert {
            flag.removeprefix("-m") for flag in get_simd_targets("amd64")[simd_target]
        } <= cpu.REQUIRED_FEATURES[simd_target]


@pytest.mark.parametrize(
    ("xcr0", "system", "release", "expected"),
    [
        (0x03, "linux", "", set()),
        (0x07, "win32", "", {"ymm_saved"}),
        (0x67, "linux", "", {"ymm_saved"}),
        (0xE7, "freebsd14", "", {"ymm_saved", "zmm_saved"}),
        (0xE7, "darwin", "20.6.0", {"ymm_saved"}),
        (0xE7, "darwin", "21.2.0", {"ymm_saved"}),
        (0x07, "darwin", "21.3.0", {"ymm_saved", "zmm_saved"}),
        (0x07, "darwin", "22.1.0", {"ymm_saved", "zmm_saved"}),
    ],
)
def test_os_saved_registers(xcr0, system, release, expected):
    assert cpu.get_saved_registers(xcr0, system, release) == expected


@pytest.mark.skipif(
    (platform.system(), platform.machine()) != ("Linux", "x86_64"), reason="reads /proc/cpuinfo"
)
def test_features_agree_with_linux():
    flags = set(Path("/proc/cpuinfo").read_text().replace("_", "").split())
    required = set().union(*cpu.REQUIRED_FEATURES.values()) - {"ymm_saved", "zmm_saved"}
    assert cpu.detect_features() & required == flags & required


@pytest.mark.parametrize("simd_targets", [("plain",), ("plain", "baseline")])
def test_show_config_reports_build_without_simd(monkeypatch, capsys, simd_targets):
    monkeypatch.setattr(cpu, "LEVELS", simd_targets)
    monkeypatch.setattr(sys, "platform", "win32")
    px.show_config()
    output = capsys.readouterr().out
    assert ("slow build" in output) == ("clang-cl" in output) == (len(simd_targets) == 1)


@pytest.mark.parametrize(
    ("max_leaf", "max_subleaf", "expected"),
    [(6, 1, {"avx"}), (7, 0, {"avx", "avx2"}), (7, 1, {"avx", "avx2", "avxvnni"})],
)
def test_cpuid_is_not_read_beyond_its_maximum(max_leaf, max_subleaf, expected):
    def read_registers(leaf, subleaf):
        eax = {(0, 0): max_leaf, (7, 0): max_subleaf}.get((leaf, subleaf), 2**32 - 1)
        return [eax, *[2**32 - 1] * 3]

    assert cpu.decode_cpuid_features(read_registers) & {"avx", "avx2", "avxvnni"} == expected


@pytest.mark.skipif(sys.maxsize < 2**32, reason="32-bit builds have the plain level only")
@pytest.mark.parametrize(("system", "expected"), [("darwin", "neon_dotprod"), ("linux", "avx2")])
def test_archflags_applies_to_macos_only(setup_globals, monkeypatch, system, expected):
    choose_targets = setup_globals["select_simd_targets"]
    monkeypatch.setitem(choose_targets.__globals__, "REQUESTED_TARGETS", "all")
    monkeypatch.setitem(choose_targets.__globals__, "MSVC", False)
    monkeypatch.setenv("ARCHFLAGS", "-arch arm64")
    monkeypatch.setattr("sysconfig.get_platform", lambda: "x86_64")
    monkeypatch.setattr(sys, "platform", system)
    assert choose_targets().keys() & {"neon_dotprod", "avx2"} == {expected}


@pytest.mark.parametrize("is_initialized", [False, True])
def test_msvc_is_initialized_once(setup_globals, monkeypatch, is_initialized):
    command_class = setup_globals["BuildExtensions"]
    monkeypatch.setitem(command_class.build_extensions.__globals__, "WINDOWS", True)
    monkeypatch.setitem(command_class.build_extensions.__globals__, "CLANG_CL", None)
    command = command_class(pytest.importorskip("setuptools").Distribution())
    command.compiler, command.extensions = Mock(initialized=is_initialized), []
    command.build_extensions()
    assert command.compiler.initialize.call_count == (0 if is_initialized else 1)


def test_import_fails_without_kernels_for_cpu():
    script = """
import importlib.util
find = importlib.util.find_spec
importlib.util.find_spec = lambda name, *rest: None if "_kernels" in name else find(name, *rest)
import proxim
"""
    process = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert process.returncode == 1
    assert "ImportError" in process.stderr and "which this CPU cannot run" in process.stderr
