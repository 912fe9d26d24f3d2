"""Whether one track of sound holds another, by their spectra over time."""

from typing import Any

import numpy as np

from cbir_dist.duplicates import thresholds as t

_RATE, _STEP = 16_000, 3_200  # samples: a second, and a spectrum
_BANDS = np.unique(np.geomspace(12, 1_400, 13).astype(int))[:-1]  # where each starts, in steps of 5 Hz
_QUIET, _RANGE = -60.0, 25.0  # decibels: below full scale, and below a spectrum's loudest band
_SECOND = _RATE // _STEP


class Spectrogram:
    """Takes a track's packets in order. It keeps 60 numbers a second."""

    def __init__(self, stream: Any) -> None:
        import av

        self._quality = stream.codec_context.channels, min(stream.codec_context.sample_rate, 44_100)
        self._resampler = av.AudioResampler("fltp", "mono", _RATE, frame_size=_STEP)
        self._spectra: list[np.ndarray] = []

    def add(self, packet: Any) -> None:
        for frame in packet.decode():
            frame.pts = None
            for piece in self._resampler.resample(frame):
                power = np.abs(np.fft.rfft(piece.to_ndarray()[0] * np.hanning(_STEP))[:1_400] / _STEP) ** 2
                self._spectra.append(np.add.reduceat(power, _BANDS).astype(np.float32))

    def holds(self, other: Spectrogram) -> bool:
        """Whether `other` sounds the same throughout, with no more channels and no higher rate."""
        length = min(len(self._spectra), len(other._spectra))
        if len(other._spectra) > length + 1 or any(np.less(self._quality, other._quality)):
            return False
        if not length:
            return True
        # Encoders shift sound by some hundredths of a second, which whole seconds hide.
        first, second = (
            10
            * np.log10(np.add.reduceat(np.stack(s._spectra[:length]), np.arange(0, length, _SECOND)) + 1e-20)
            for s in (self, other)
        )
        floor = np.maximum(np.maximum(first, second).max(axis=1, keepdims=True) - _RANGE, _QUIET)
        gaps = np.abs(np.maximum(first, floor) - np.maximum(second, floor))
        heard = np.maximum((np.maximum(first, second) > floor).sum(axis=1), 1)
        return bool((gaps.sum(axis=1) / heard).max() <= t.SAME_SOUND)
