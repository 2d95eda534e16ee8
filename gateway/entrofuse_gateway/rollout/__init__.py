"""Carries signed updates from operators to nodes. Nodes rely on none of its checks."""

from entrofuse_gateway.rollout.part import Rollouts

__all__ = ["Rollouts"]
