"""Code that both cswgen and nmttrain need. It imports neither."""

from cswcommon.numba_cache import ensure_cache_directory

ensure_cache_directory()  # Every module that defines a kernel imports this package first.
