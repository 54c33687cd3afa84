"""What this machine offers: kernels, caches and threads."""

from .. import _fastgemm
from .system import cache_bytes

# L3 keeps its default, because virtual machines report the whole host's.
_caches = cache_bytes()
_fastgemm.tuning.l1_bytes = max(_caches.get("L1") or _fastgemm.tuning.l1_bytes, 16 << 10)
_fastgemm.tuning.l2_bytes = min(max(_caches.get("L2") or _fastgemm.tuning.l2_bytes, 256 << 10), 2 << 20)
