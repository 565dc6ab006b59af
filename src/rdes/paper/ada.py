"""AdaICL (Mavromatis et al. 2023): keep the examples that cover the regions where the LLM is least sure."""

import numpy as np

from rdes.paper.study import Study

ROUNDS = 2
FEWEST_KEPT = 100
KEPT_PER_LABEL = 2
HARD_SHARE = 0.5
NEIGHBOURS = 5
COVERED_WEIGHT = 0.1
LARGEST_SAMPLE = 3000


def cover(similarity: np.ndarray, count: int, hard: np.ndarray) -> list[int]:
    """Greedy maximum coverage. A hard row covers the hard rows within two hops in the graph of nearest neighbours."""
    nearest = np.argsort(-similarity, axis=1, kind="stable")[:, : NEIGHBOURS + 1]
    edges = np.eye(len(similarity), dtype=np.float32)[hard]
    np.put_along_axis(edges, nearest[hard], 1, axis=1)
    reach = (edges[:, hard] @ edges[:, hard]) > 0
    weights, chosen = np.ones(len(hard)), list[int]()
    for _ in range(min(count, len(hard))):
        gains = reach @ weights
        gains[chosen] = -1
        chosen.append(int(gains.argmax()))
        weights[reach[chosen[-1]]] *= COVERED_WEIGHT
    return hard[chosen].tolist()


def curate(study: Study) -> list[int]:
    k, pool = study.settings.k, study.index.pool
    order = study.rng.permutation(len(pool))
    kept, rows = order[:k], order[k:][: min(study.calls_left // (study.cost * ROUNDS), LARGEST_SAMPLE)]
    count = min(max(FEWEST_KEPT, KEPT_PER_LABEL * len(pool.labels)) - k, len(rows) // 2) // ROUNDS
    if count < 1:
        return []
    for _ in range(ROUNDS):
        shown = kept[np.argsort(study.similarity(rows, kept), axis=1, kind="stable")[:, -k:]]
        confidence = study.probabilities(list(zip(rows, shown, strict=True))).max(1)
        hard = np.argsort(confidence, kind="stable")[: int(HARD_SHARE * len(rows))]
        places = cover(study.similarity(rows, rows), count, hard)
        kept, rows = np.r_[kept, rows[places]], np.delete(rows, places)
    return kept.tolist()
