"""Largest cluster, maximum distance (Holzmüller et al., 2023), on sketches of predicted fields as in AL4PDE.

Each candidate joins its nearest taken point. The cluster with the largest sum of squared distances
gives up its farthest member.
"""

import numpy as np
from scipy.spatial.distance import cdist

from active_rmi.learner.menu import Choice, Menu

CANDIDATES = 96  # each costs a prediction


def lcmd(menu: Menu) -> Choice:
    among = menu.spread_subset(CANDIDATES)
    squared = cdist(menu.embeddings(menu.candidates[among]), menu.embeddings(menu.taken), "sqeuclidean")
    cluster, distance = squared.argmin(axis=1), squared.min(axis=1) * menu.usable[among]
    sizes = np.bincount(cluster, distance)
    return menu.best(distance * (cluster == sizes.argmax()), among, cluster_size=sizes[cluster])
