"""Linear regression that minimises the Kapur entropy of its errors."""

import math
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.optimize import minimize
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from entrofuse_models.entropy.formula import check_orders, from_log_densities, slopes_by_log_density
from entrofuse_models.entropy.grid import Grid
from entrofuse_models.entropy.series import Floats

SEARCH_ROWS = 2_000  # starts are compared on this many rows; only the winner meets them all
FINALISTS = 4
BANDWIDTH_IN_SCALES = 0.5  # 72 % as efficient as least squares on normal errors; wider lets outliers pull
INLIER_SCALES = 4.0

_FINENESS = 8
_EXACT = 1e-9  # errors below this share of the target's spread are rounding
_NORMAL_HALF = 1.349  # the width of the densest half of a standard normal


class KapurRegressor(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """A linear model whose errors are as much alike as can be, so that false readings do not bend it.

    Entropy is least when all errors are equal, and it hardly matters how far off the others are. Unlike Huber's loss,
    that also holds when the false readings are in `X`. Up to nearly half of the rows may be false.

    Args:
        alpha, beta: The entropy's orders. The default is Rényi's quadratic entropy; lower ones mind outliers more.
        bandwidth: The kernel's standard deviation, in the unit of `y`. By default, half the errors' robust scale.
        n_starts: How many fits to a few random rows are tried as starting points, since the cost is not convex.
        random_state: Seeds the choice of those rows.

    Attributes:
        coef_, intercept_: The model.
        bandwidth_: The bandwidth used.
        entropy_: The entropy of the training errors, in nats.
        outliers_: True for each training row whose error lies far from the rest.

    >>> x = np.arange(20.0)[:, None]
    >>> y = 2 * x[:, 0] + 1
    >>> x[::4] += 500
    >>> KapurRegressor().fit(x, y).predict([[10.0]]).round(3)
    array([21.])
    """

    def __init__(
        self,
        alpha: float = 2.0,
        beta: float = 1.0,
        bandwidth: float | None = None,
        n_starts: int = 300,
        random_state: Any = 0,
    ) -> None:
        self.alpha = alpha
        self.beta = beta
        self.bandwidth = bandwidth
        self.n_starts = n_starts
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        self._check_parameters()
        X, y = validate_data(self, X, y, y_numeric=True, dtype=np.float64)
        random = np.random.default_rng(check_random_state(self.random_state).randint(2**31 - 1))
        kept = _without_plateau(np.asarray(y), self.n_features_in_, random)
        inputs, input_centre, input_unit = _standardised(np.asarray(X)[kept])
        target, target_centre, target_unit = _standardised(np.asarray(y, dtype=np.float64)[kept])

        rows = random.choice(len(target), min(len(target), SEARCH_ROWS), replace=False)
        some_inputs, some_target = inputs[rows], target[rows]
        starts = _starts(some_inputs, some_target, self.n_starts, random)
        # A start's errors are tighter than honest ones, so the scale is taken again once the fit has settled.
        bandwidth = self._bandwidth(some_target - some_inputs @ starts[0], target_unit)
        fits = [self._descend(some_inputs, some_target, start, bandwidth) for start in starts]
        _, weights = min(fits, key=lambda fit: fit[0])
        bandwidth = self._bandwidth(target - inputs @ weights, target_unit)
        entropy, weights = self._descend(inputs, target, weights, bandwidth)

        # Entropy is blind to a shift of all errors, so the intercept is their median, outliers aside.
        errors = target - inputs @ weights
        centre, scale = _bulk(errors, self.n_features_in_)
        offset = np.median(errors[np.abs(errors - centre) <= INLIER_SCALES * scale])
        self.coef_ = weights * target_unit / input_unit
        self.intercept_ = float(target_centre + offset * target_unit - input_centre @ self.coef_)
        self.outliers_ = np.abs(y - (X @ self.coef_ + self.intercept_)) > INLIER_SCALES * scale * target_unit
        self.bandwidth_ = float(bandwidth * target_unit)
        self.entropy_ = entropy + math.log(target_unit)
        return self

    def predict(self, X: ArrayLike) -> Floats:
        check_is_fitted(self)
        return np.asarray(validate_data(self, X, reset=False, dtype=np.float64) @ self.coef_ + self.intercept_)

    def _check_parameters(self) -> None:
        check_orders(self.alpha, self.beta)
        if self.bandwidth is not None and not (isinstance(self.bandwidth, Real) and 0 < self.bandwidth < math.inf):
            raise ValueError(f"bandwidth must be a positive number or None, not {self.bandwidth!r}")
        if not (isinstance(self.n_starts, Integral) and self.n_starts > 0):
            raise ValueError(f"n_starts must be a whole number of at least 1, not {self.n_starts!r}")

    def _bandwidth(self, errors: Floats, target_unit: float) -> float:
        if self.bandwidth is not None:
            return self.bandwidth / target_unit
        return BANDWIDTH_IN_SCALES * _bulk(errors, self.n_features_in_)[1]

    def _descend(self, inputs: Floats, target: Floats, start: Floats, bandwidth: float) -> tuple[float, Floats]:
        """The nearest minimum of the errors' entropy, and the weights there."""
        errors = target - inputs @ start
        centre, scale = _bulk(errors, inputs.shape[1])
        # In these directions a unit step moves the inliers' errors by one bandwidth, however alike the inputs are.
        inliers = inputs[np.abs(errors - centre) <= INLIER_SCALES * scale]
        _, lengths, axes = np.linalg.svd(inliers - inliers.mean(axis=0), full_matrices=False)
        useful = lengths > _EXACT * max(lengths[0], 1)
        directions = axes[useful].T * (bandwidth * math.sqrt(len(inliers)) / lengths[useful])
        moves = inputs @ directions

        def cost(step: Floats) -> tuple[float, Floats]:
            entropy, slopes = error_entropy(errors - moves @ step, bandwidth, self.alpha, self.beta)
            return entropy, -slopes @ moves

        step = np.zeros(useful.sum())
        if not useful.any():
            return cost(step)[0], start
        best = minimize(cost, step, jac=True, method="L-BFGS-B", options={"gtol": 1e-5, "maxiter": 200, "maxls": 8})
        return float(best.fun), start + directions @ best.x


def error_entropy(errors: Floats, bandwidth: float, alpha: float, beta: float) -> tuple[float, Floats]:
    """The resubstitution estimate, and its derivative by each error, in linear time."""
    order = errors.argsort()
    grid = Grid.of_sorted(errors[order][None], np.array([bandwidth]), _FINENESS)
    sums = grid.sums()[0]
    logs = np.log(sums / (len(errors) * bandwidth * math.sqrt(2 * math.pi)))
    by_sum = slopes_by_log_density(logs, alpha, beta) / sums
    # Moving an error changes the density at that error, and the density at each of the others.
    slopes = np.empty(len(errors))
    slopes[order] = (by_sum * grid.sums(slope=True)[0] + grid.sums(by_sum, slope=True)[0]) / bandwidth
    return float(from_log_densities(logs, alpha, beta)), slopes


def _without_plateau(target: Floats, features: int, random: np.random.Generator) -> NDArray[np.bool_]:
    """Which rows to keep, so that no one value of the target dominates.

    A flat line has equal errors wherever the target rests, as a reference does in clean air or when it is stuck.
    """
    values, counts = np.unique(target, return_counts=True)
    resting = np.flatnonzero(target == values[counts.argmax()])
    runner_up = np.sort(counts)[-2] if len(counts) > 1 else len(target)
    allowed = max(runner_up, (len(target) - len(resting)) // 8, features + 1)
    kept = np.ones(len(target), dtype=bool)
    kept[random.permutation(resting)[allowed:]] = False
    return kept


def _standardised(values: Floats) -> tuple[Floats, Any, Any]:
    centre = np.median(values, axis=0)
    distances = np.abs(values - centre)
    unit = np.median(distances, axis=0)
    unit = np.where(unit > 0, unit, distances.max(axis=0))
    unit = np.where(unit > 0, unit, 1.0)
    return (values - centre) / unit, centre, unit


def _bulk(errors: Floats, features: int) -> tuple[float, float]:
    """Where the densest half of the errors lies, and the standard deviation that its width implies."""
    ordered = np.sort(errors)
    size = _half(len(errors), features)
    widths = ordered[size - 1 :] - ordered[: len(errors) - size + 1]
    first = widths.argmin()
    # Rousseeuw and Leroy's allowance for a small sample, whose densest half a fit can squeeze.
    allowance = 1 + 5 * features / max(len(errors) - features, 1)
    return ordered[first] + widths[first] / 2, max(widths[first] / _NORMAL_HALF * allowance, _EXACT)


def _half(rows: int, features: int) -> int:
    """Half of the rows, not counting those that a model can pass through exactly."""
    return min(rows, (rows + features) // 2 + 1)


def _starts(inputs: Floats, target: Floats, count: int, random: np.random.Generator) -> list[Floats]:
    """The weights of the small-sample fits whose errors are tightest, best first."""
    rows, features = inputs.shape
    design = np.column_stack([inputs, np.ones(rows)])
    picks = np.array([random.choice(rows, min(rows, features + 1), replace=False) for _ in range(count)])
    fits = [np.linalg.lstsq(design, target)[0], *(np.linalg.pinv(design[picks]) @ target[picks, None])[..., 0]]

    def scale(fit: Floats) -> float:
        return _bulk(target - design @ fit, features)[1]

    def tightened(fit: Floats) -> Floats:
        for _ in range(3):
            errors = target - design @ fit
            nearest = np.abs(errors - _bulk(errors, features)[0]).argsort()[: _half(rows, features)]
            fit = fit + np.linalg.lstsq(design[nearest], errors[nearest])[0]
        return fit

    promising = map(tightened, sorted(fits, key=scale)[: 4 * FINALISTS])
    return [fit[:-1] for fit in sorted(promising, key=scale)[:FINALISTS]]
