"""Choosing CTranslate2's device. On a GPU it loads cuBLAS 12 at its first product, but torch ships a later version."""

import ctypes
import importlib.metadata
import logging
import sys

import ctranslate2

from cswcommon.errors import UserError

logger = logging.getLogger(__name__)
_CUBLAS_DISTRIBUTION = "nvidia-cublas-cu12"
_CUBLAS_LIBRARY = "cublas64_12.dll" if sys.platform == "win32" else "libcublas.so.12"


def resolve_ctranslate2_device(name: str) -> str:
    """Return cpu or cuda for the device `name`. auto selects a GPU only if CTranslate2 can compute on it."""
    if name not in ("auto", "cuda"):
        return name
    if not ctranslate2.get_cuda_device_count():
        if name == "cuda":
            raise UserError("CTranslate2 finds no CUDA device. Use --device cpu.")
        return "cpu"
    if _load_cublas():
        return "cuda"
    message = f"An export needs {_CUBLAS_LIBRARY} to use the GPU: pip install {_CUBLAS_DISTRIBUTION}."
    if name == "cuda":
        raise UserError(f"{message} Or use --device cpu.")
    logger.warning(f"{message} Using the CPU.")
    return "cpu"


def _load_cublas() -> bool:
    """Load cuBLAS 12 from NVIDIA's wheel or from the system, and return whether that succeeded."""
    library = _CUBLAS_LIBRARY
    for distribution in importlib.metadata.distributions(name=_CUBLAS_DISTRIBUTION):
        for file in distribution.files or []:
            if file.name == _CUBLAS_LIBRARY:
                library = str(file.locate())
    try:
        ctypes.CDLL(library)
    except OSError:
        return False
    return True
