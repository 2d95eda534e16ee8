"""Fits a sensor to a reference by minimum error entropy."""

from entrofuse_models.calibration.regressor import KapurRegressor

__all__ = ["KapurRegressor"]
