"""How long filter may wait for reservations. kube-scheduler asks about one pod at a time, so all pay for a wait."""

_FREE_SECONDS = 0.01  # a reservation normally settles within this, which costs less than refusing the pod
_SHARE_OF_TIME = 0.1


class Patience:
    """One allowance for all pods together, which comes back slowly."""

    def __init__(self, seconds: float) -> None:
        self._most = self._left = seconds
        self._counted_at = 0.0

    def allowance(self, now: float) -> float:
        self._left = min(self._left + max(now - self._counted_at, 0) * _SHARE_OF_TIME, self._most)
        self._counted_at = now
        return min(self._left + _FREE_SECONDS, self._most)

    def spend(self, seconds: float) -> None:
        self._left = max(self._left - max(seconds - _FREE_SECONDS, 0), 0)
