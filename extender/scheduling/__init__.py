"""The one evaluation, and all that is read off it. It does no I/O. Its main names are here."""

from extender.scheduling.context import SchedulingContext
from extender.scheduling.evaluation import Evaluation, evaluate
from extender.scheduling.placer import Placer
from extender.scheduling.plugin import Profile, Rule, Scorer
from extender.scheduling.status import STATUSES, Detail, Severity, Status
from extender.scheduling.what_if import NoPlace, Placement, Terms, WhatIf
