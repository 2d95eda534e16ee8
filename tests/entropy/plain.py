"""The estimates written the slow, obvious way."""

import numpy as np
from scipy.special import logsumexp, softmax


def kapur(log_densities, alpha, beta, log_weights=0.0):
    if alpha == beta:
        return -softmax((alpha - 1) * log_densities + log_weights) @ log_densities
    upper, lower = (logsumexp((order - 1) * log_densities + log_weights) for order in (alpha, beta))
    return (upper - lower) / (beta - alpha)


def log_kernels(points, samples, bandwidth, kernel="gaussian"):
    distances = (points[:, None] - samples) / bandwidth
    if kernel == "box":
        return np.where(np.abs(distances) <= 3**0.5, -np.log(2 * 3**0.5 * bandwidth), -np.inf)
    return -0.5 * distances**2 - np.log(bandwidth * np.sqrt(2 * np.pi))


def resubstitution(x, bandwidth, alpha=0.5, beta=2.0, kernel="gaussian"):
    """Equal samples are counted and not repeated, so a million stepped readings are within reach."""
    values, counts = np.unique(x, return_counts=True)
    logs = logsumexp(log_kernels(values, values, bandwidth, kernel), b=counts / len(x), axis=1)
    return kapur(logs, alpha, beta, np.log(counts))
