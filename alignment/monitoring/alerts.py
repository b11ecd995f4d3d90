"""Alerts. Each incident is one run, and reaches the operator's webhook once."""

import logging
from dataclasses import dataclass
from enum import StrEnum

from alignment.clock import now_ms
from alignment.judging.judges import JudgeOrName, name_of
from alignment.store import runs
from alignment.store.connection import Store
from alignment.store.locks import ALERTS, work_lock
from alignment.store.runs import Record
from alignment.webhook import post, screen_link, webhook

_KIND = "alert"

_log = logging.getLogger(__name__)


class AlertCause(StrEnum):
    APP = "app"
    ERRORS = "errors"
    JUDGE = "judge"
    STANDARD = "standard"
    STALLED = "stalled"


TITLES = {
    AlertCause.APP: "The app or its traffic changed",
    AlertCause.ERRORS: "The app is ending in errors",
    AlertCause.JUDGE: "The judge drifted",
    AlertCause.STANDARD: "The experts’ standard moved",
    AlertCause.STALLED: "Verdicts are not arriving",
}


@dataclass(frozen=True)
class Incident:
    """What an alert is about.

    `evidence` holds only figures. `detail` may quote a model, and so a trace: it is never sent out.
    """

    cause: AlertCause
    evidence: str
    trace_ids: tuple[str, ...] = ()
    detail: str = ""


@dataclass(frozen=True)
class Alert:
    """An incident as it is stored, open or closed."""

    record: Record
    incident: Incident

    def __repr__(self) -> str:
        return f"<Alert {self.cause}: {self.text}>"

    @property
    def judge(self) -> str:
        return self.record.subject

    @property
    def cause(self) -> AlertCause:
        return self.incident.cause

    @property
    def ending(self) -> str | None:
        """Why it was closed. None while it is open."""
        return self.record.tags.get("ending")

    @property
    def text(self) -> str:
        return f"{TITLES[self.cause]} ({self.judge}). {self.incident.evidence}"

    @property
    def summary(self) -> dict[str, object]:
        """The alert as plain data, for the webhook and for `--json`."""
        return {
            "id": self.record.run_id,
            "judge": self.judge,
            "cause": self.cause,
            "text": self.text,
            "opened_ms": self.record.time_ms,
            "trace_ids": self.incident.trace_ids,
        }


def open_alerts(store: Store, name: JudgeOrName | None = None) -> list[Alert]:
    """Return the open alerts of one judge or of all, the newest first."""
    records = runs.find(store, _KIND, None if name is None else name_of(name))
    return _read(store, [record for record in records if "ending" not in record.tags])


def closed_alerts(store: Store, name: str, most: int) -> list[Alert]:
    return _read(store, [r for r in runs.find(store, _KIND, name) if "ending" in r.tags][:most])


def alerts_since(store: Store, since_ms: int) -> int:
    """Return how many alerts were raised after that time, for any judge, open or not."""
    return sum(record.is_finished and record.time_ms > since_ms for record in runs.find(store, _KIND))


def is_open(store: Store, name: str, cause: AlertCause) -> bool:
    return any(alert.cause is cause for alert in open_alerts(store, name))


def raise_alert(store: Store, name: str, incident: Incident) -> None:
    """Open an alert, unless one with this cause is open: that is still the same incident."""
    if not is_open(store, name, incident.cause):
        with work_lock(store, ALERTS):  # A pass on another machine may have found the same.
            if not is_open(store, name, incident.cause):
                runs.save(store, _KIND, name, f"{TITLES[incident.cause]}: {name}", incident)


def close_alerts(store: Store, name: str, ending: str, *causes: AlertCause) -> None:
    for alert in open_alerts(store, name):
        if alert.cause in causes:
            runs.update(store, alert.record, {"ending": ending, "closed": str(now_ms())})


def send_alerts(store: Store, name: str) -> None:
    """Post the open alerts that the webhook has not taken. One that it refuses waits for the next pass."""
    if not (webhook() and _unsent(store, name)):
        return
    with work_lock(store, ALERTS):
        for alert in _unsent(store, name):
            if problem := post(store, alert.text, screen_link(store, "monitor", judge=name), alert.summary):
                _log.warning("The webhook did not take an alert (%s). The next pass tries again.", problem)
            else:
                runs.update(store, alert.record, {"sent": str(now_ms())})


def _unsent(store: Store, name: str) -> list[Alert]:
    return [alert for alert in open_alerts(store, name) if "sent" not in alert.record.tags]


def _read(store: Store, records: list[Record]) -> list[Alert]:
    return [Alert(r, runs.read(store, r, f"{_KIND}.json", Incident)) for r in records if r.is_finished]
