import subprocess
import sys

from tests.support import REPOSITORY_ROOT


def test_cli_modules_import_no_heavy_library():
    code = "import sys, cswgen.cli, nmttrain.cli; print(*{'torch', 'numpy', 'numba', 'pyarrow'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=REPOSITORY_ROOT).strip() == b""
