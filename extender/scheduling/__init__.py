"""The one evaluation, and all that is read off it. It does no I/O. Its main names are here."""

from extender.scheduling.advice import warnings_about
from extender.scheduling.context import Replaced, SchedulingContext
from extender.scheduling.evaluation import Evaluation, evaluate
from extender.scheduling.load_shares import MOST_BUSYNESS, missing_readings, shares_in_use
from extender.scheduling.neighbours import shunning
from extender.scheduling.placer import Placer
from extender.scheduling.plugin import Plugin, Profile, Rule, Scorer
from extender.scheduling.rejections import is_rejected_by_us
from extender.scheduling.rules.unknown import awaits_policies, limits_on
from extender.scheduling.status import CODES, OK, STATUSES, Detail, Severity, Status
from extender.scheduling.units import Outcome, unit_nodes
from extender.scheduling.what_if import NoPlace, Placement, Terms, WhatIf
