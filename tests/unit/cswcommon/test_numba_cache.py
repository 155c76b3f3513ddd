import os
import shutil
import subprocess
import sys
from pathlib import Path

from tests.support import REPOSITORY_ROOT


def test_cached_kernel_runs_without_writable_install_or_home(tmp_path):
    package = tmp_path / "cswcommon"
    shutil.copytree(REPOSITORY_ROOT / "cswcommon", package, ignore=shutil.ignore_patterns("__pycache__"))
    (package / "kernel.py").write_text("import numba\n@numba.njit(cache=True)\ndef get_one():\n    return 1\n")
    # A file in place of a directory is unwritable even for root.
    (package / "__pycache__").touch()
    (tmp_path / "home").touch()
    environment = {name: value for name, value in os.environ.items() if not name.endswith(("CACHE_DIR", "CACHE_HOME"))}
    code = "import numba, cswcommon.kernel; print(cswcommon.kernel.get_one(), numba.config.CACHE_DIR)"
    output = subprocess.check_output(
        [sys.executable, "-c", code], cwd=tmp_path, env=environment | {"HOME": str(tmp_path / "home")}, text=True
    )
    result, cache_directory = output.split()
    assert result == "1"
    assert not Path(cache_directory).exists()
