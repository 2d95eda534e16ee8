"""Lifts verdicts that have outlived their use, so that none is for ever."""

import numpy as np

from entrofuse_gateway.fusion import fits
from entrofuse_gateway.fusion.evidence import DISAGREES, Evidence
from entrofuse_gateway.fusion.groups import Groups
from entrofuse_gateway.fusion.health import DIAGNOSIS_WINDOWS, Trouble
from entrofuse_gateway.fusion.memory import RESIDUALS, Rows, forget_calibration
from entrofuse_gateway.fusion.spans import Spans

REPAIRED_WINDOWS = 60  # right without its old correction: it was repaired or replaced
STEADY = 2.0  # a changed source is steady if its scatter is within this many times what it was


def review(rows: Rows, evidence: Evidence, groups: Groups, time: float, spans: Spans) -> dict[int, str]:
    """Return the reason for each source whose verdict or calibration was dropped."""
    trouble, fit = rows["trouble"], rows["trouble_fit"]
    long_ago = time - spans.relearn * spans.window_seconds
    correctable = trouble >= Trouble.DISAGREES
    lasting = (trouble > Trouble.STUCK) & (trouble != Trouble.OUT_OF_RANGE) & (rows["since"] < long_ago)
    deadlocked = (rows["disputes"] > 0) & (rows["disputed_since"] < long_ago)
    repaired = correctable & (rows["raw_agreed"] >= REPAIRED_WINDOWS)
    if not (lasting | deadlocked | repaired).any():
        return {}

    plain_slope, scatter = fits.least_squares(fit)
    noise = evidence.expected.settled
    slope, slope_var = fits.cautious_slope(fit, noise)
    responds = (1 + plain_slope > fits.LEAST_GAIN) | (fit["level_var"] < DISAGREES**2 * noise)
    steady = responds & (scatter < STEADY * np.sqrt(noise) * (1 + slope)) & (fit["weight"] >= DIAGNOSIS_WINDOWS)
    trusted = (trouble == Trouble.NONE) & ~evidence.node_flag
    outnumbered = (groups.sum(lasting & correctable & ~steady) > groups.sum(trusted)) | (groups.sum(trusted) == 0)
    restarted = (outnumbered | (groups.sum(deadlocked) > 0)) & (lasting | trusted)
    adopted = lasting & correctable & steady & ~(restarted | repaired)

    reasons = {}
    for place in (restarted | repaired | adopted).nonzero()[0].tolist():
        row = rows[place : place + 1]
        if adopted[place]:
            row["fit"], row["first_error"], row["adopted"] = row["trouble_fit"], fit["error"][place], True
            row["slope"], row["slope_var"] = slope[place], slope_var[place]
            row["learned"] = max(row["learned"][0], RESIDUALS)
            reasons[place] = "has been steady since it changed, and is now corrected for its new gain and offset"
        else:
            forget_calibration(row)
            reasons[place] = (
                "agrees with its peers without its old correction, and is being learned afresh"
                if repaired[place]
                else "the trouble has lasted too long to go by the past, so the channel is being learned afresh"
            )
        if trouble[place]:
            row["until"] = time
        row["trouble"], row["suspicion"], row["jump"], row["disputed_since"] = Trouble.NONE, 0, 0, time
    return reasons
