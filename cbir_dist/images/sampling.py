"""Choosing the frames of a video or an animation at which its picture has changed."""

import cv2
import numpy as np

SKETCH = 96, 54
"""The size at which frames are compared."""

_NOTICED = 14  # levels by which a pixel must change
_DUE = ((1.0, 0.15), (2.0, 0.04), (5.0, 0.003))  # seconds since the last sample, and the share that changed
_CUT, _SUDDEN, _UNRELATED = 0.12, 3, 0.5
_BLANK = 3.0  # the standard deviation of a frame of one colour, or of the end of a fade


class Sampler:
    """Takes every cut at once, and gradual change the sooner the more has changed. It holds two sketches."""

    def __init__(self) -> None:
        self._sample: np.ndarray | None = None
        self._previous: np.ndarray | None = None
        self._time = self._step = 0.0

    def wants(self, time: float, sketch: np.ndarray) -> bool:
        """`sketch` is the frame as RGB at the size `SKETCH`. Frames come in order."""
        previous, self._previous = self._previous, sketch
        step = 1.0 if previous is None else _changed(previous, sketch)
        sudden, self._step = step > _SUDDEN * self._step, step
        if cv2.meanStdDev(sketch)[1].max() < _BLANK:
            return False
        if self._sample is not None and previous is not None:
            changed = _changed(self._sample, sketch)
            cut = min(step, changed) > _CUT and (sudden or _correlation(previous, sketch) < _UNRELATED)
            if not (cut or any(time - self._time > wait - 1e-3 and changed > least for wait, least in _DUE)):
                return False
        self._sample, self._time = sketch, time
        return True


def _changed(first: np.ndarray, second: np.ndarray) -> float:
    """The share of the pixels that differ."""
    red, green, blue = cv2.split(cv2.absdiff(first, second))
    return float(np.mean(cv2.max(cv2.max(red, green), blue) > _NOTICED))


def _correlation(first: np.ndarray, second: np.ndarray) -> float:
    """Of their layouts, which motion leaves alike."""
    coarse = [cv2.resize(sketch, (12, 9), interpolation=cv2.INTER_AREA) for sketch in (first, second)]
    return float(cv2.matchTemplate(coarse[0], coarse[1], cv2.TM_CCOEFF_NORMED)[0, 0])
