import numpy as np
import pytest

from extender.scheduling import status
from extender.scheduling.status import Severity, severity_of


@pytest.mark.parametrize("severity", [Severity.MAYBE_SOFT, Severity.OUTSIDE])
def test_each_status_gets_a_code_of_its_own_that_tells_its_severity(monkeypatch, severity):
    monkeypatch.setattr(status, "STATUSES", {})
    codes = {status.status(severity, "rule", reason).code for reason in ("one", "another")}
    assert [severity_of(code) for code in codes] == [severity, severity]


def test_an_empty_offer_is_as_grave_as_can_be():
    assert severity_of(status.mildest(np.zeros(0, np.uint8))) == max(Severity)
