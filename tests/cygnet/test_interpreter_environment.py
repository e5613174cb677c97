"""Tests that start a new interpreter: on edited or read-only source, or among clashing modules."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from sim.source_hash import CORE_PACKAGES

SOURCE_ROOT = Path(__file__).parents[2]
SAMPLING_SCRIPT = (
    "from sim.randomness import KeyedRng; print(KeyedRng.from_seed(1).sample_uniform())"
)
KERNEL_SOURCE = """
from sim.arrays import compile_kernel
from sim.items import LATENT_DIMENSION

@compile_kernel
def get_dimension():
    return LATENT_DIMENSION
"""


@pytest.fixture
def source_copy(tmp_path):
    """Return a directory with a copy of the source packages, without compiled caches."""
    for package in (*CORE_PACKAGES, "cygnet"):
        shutil.copytree(
            SOURCE_ROOT / package, tmp_path / package, ignore=shutil.ignore_patterns("__pycache__")
        )
    return tmp_path


def run_python(working_directory, script, **environment_variables):
    """Run `script`, and return its stdout, or its stderr if stdout is empty."""
    result = subprocess.run(
        [sys.executable, "-c", script],
        cwd=working_directory,
        env=os.environ | environment_variables,
        capture_output=True,
        text=True,
    )
    return result.stdout or result.stderr


def replace_in_file(path, old_text, new_text):
    content = path.read_text("utf-8")
    assert old_text in content
    path.write_text(content.replace(old_text, new_text), "utf-8")


def test_kernel_cache_is_invalidated_by_a_constant_in_another_module(source_copy):
    (source_copy / "sim" / "kernel.py").write_text(KERNEL_SOURCE)
    script = (
        "from sim.kernel import get_dimension; "
        "print(get_dimension(), sum(get_dimension.stats.cache_hits.values()))"
    )
    assert run_python(source_copy, script) == "8 0\n"
    assert run_python(source_copy, script) == "8 1\n"
    replace_in_file(source_copy / "sim/items.py", "LATENT_DIMENSION = 8", "LATENT_DIMENSION = 12")
    assert run_python(source_copy, script) == "12 0\n"


def test_model_and_kernel_caches_need_no_writable_directory(source_copy):
    for blocked_path in (source_copy / "sim" / "__pycache__", source_copy / "home"):
        blocked_path.touch()  # A file blocks the path even for root, unlike permissions.
    script = (
        "from cygnet.pipeline.cache import DiskCache; "
        f"print(DiskCache().get_or_create(int, '', lambda: 7, print)); {SAMPLING_SCRIPT}"
    )
    home = str(source_copy / "home" / "user")
    output = run_python(
        source_copy, script, HOME=home, XDG_CACHE_HOME=home, CYGNET_CACHE="", NUMBA_CACHE_DIR=""
    )
    assert output == "7\n" + run_python(SOURCE_ROOT, SAMPLING_SCRIPT)


def test_edit_outside_training_code_changes_only_the_code_version(source_copy):
    script = (
        "from cygnet.store.versions import compute_code_version, compute_training_version; "
        "print(compute_code_version(), compute_training_version())"
    )
    old_code_version, old_training_version = run_python(source_copy, script).split()
    replace_in_file(source_copy / "cygnet/tuning/recommendation.py", "= 0.95", "= 0.9")
    new_code_version, new_training_version = run_python(source_copy, script).split()
    assert new_code_version != old_code_version
    assert new_training_version == old_training_version


def test_user_modules_do_not_shadow_cygnet_packages(tmp_path):
    for package in CORE_PACKAGES:
        (tmp_path / f"{package}.py").write_text("is_user_module = True")
    scenario = {
        "replicates": 1,
        "days": 1,
        "users": {"count": 50},
        "arms": {"a": {"cloud": "default"}},
    }
    script = f"import cygnet; print(cygnet.run({scenario}, workers=2).arms['users'].sum())"
    assert run_python(tmp_path, script) == "50\n"
    assert "Rename your module" in run_python(tmp_path, "import device, cygnet")


def test_process_that_used_a_torch_optimizer_exits_without_warnings():
    script = (
        "from cygnet.execution.process import configure_gc; configure_gc(); import torch; "
        "torch.optim.AdamW([torch.zeros(1, requires_grad=True)])"
    )
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
