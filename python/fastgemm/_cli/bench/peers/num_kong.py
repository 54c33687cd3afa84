from __future__ import annotations

import numkong

from ..problems import Call, Gemm


def integer_oneshot(p: Gemm, threads: int) -> Call:
    return lambda: numkong.dots_packed(p.x_s8, numkong.dots_pack(p.w_s8))
