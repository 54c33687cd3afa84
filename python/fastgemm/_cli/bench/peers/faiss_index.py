from __future__ import annotations

import faiss
import numpy as np

from ..problems import Call, Gemm


def top10(p: Gemm, threads: int) -> Call:
    faiss.omp_set_num_threads(threads)
    index = faiss.IndexScalarQuantizer(
        p.k, faiss.ScalarQuantizer.QT_8bit_direct_signed, faiss.METRIC_INNER_PRODUCT
    )
    index.add(p.w_s8.astype(np.float32))
    queries = p.x_s8.astype(np.float32)
    return lambda: index.search(queries, 10)
