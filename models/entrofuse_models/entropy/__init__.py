"""Kapur's entropy of order α and type β, estimated from samples. Needs only numpy.

Chawla, Kumar and Saxena, "Estimation of kernel density function using Kapur entropy", IJECE 14(5), 2024,
doi:10.11591/ijece.v14i5.pp6016-6022.
"""

from entrofuse_models.entropy.formula import ALPHA, BETA
from entrofuse_models.entropy.joint import joint_kapur_entropy
from entrofuse_models.entropy.kapur import kapur_entropy

__all__ = ["ALPHA", "BETA", "joint_kapur_entropy", "kapur_entropy"]
