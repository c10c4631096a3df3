"""A comparison as one HTML page that needs no other file."""

import base64
import io
import warnings

import jinja2
import matplotlib
from matplotlib.figure import Figure

from extender.state import RESOURCES
from extender.tools.simulate.compare import Comparison
from extender.tools.simulate.report import plots
from extender.tools.simulate.report.money import headline, savings_sheet, shares_sheet
from extender.tools.simulate.report.rounding import plain
from extender.tools.simulate.report.table import WORSE, legend

_MOST_POLICIES = 12


def _as_url(figure: Figure) -> str:
    """The browser draws the text, so names in any script show, whatever fonts matplotlib has."""
    image = io.BytesIO()
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "fixed"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(image, format="svg", dpi=150, metadata={"Date": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(image.getvalue()).decode()}"


def _money(comparison: Comparison) -> dict[str, object]:
    if (savings := comparison.savings) is None:
        return {}
    owners, is_measured = (
        (("Namespace", savings.namespaces), ("Workload", savings.workloads)),
        comparison.setting.tells_heat,
    )
    return {
        "headline": headline(savings),
        "savings": savings_sheet(savings),
        "shares": [shares_sheet(title, shares, savings, is_measured) for title, shares in owners],
    }


def as_html(comparison: Comparison) -> str:
    policies = sorted(comparison.setting.new_cluster().policies.valid.items())
    rows, scenario = list(comparison.rows()), comparison.setting.scenario
    heats = ("CPU", scenario.hot_above), ("Memory", scenario.memory_hot_above)
    pages = jinja2.Environment(loader=jinja2.PackageLoader(__package__, "."), autoescape=True)
    return pages.get_template("page.html").render(
        summary=comparison.as_json(),
        rows=rows,
        **_money(comparison),
        legend=legend(rows),
        worse=WORSE,
        hours=plain(scenario.duration / 3600, 2),
        heat_maps=[
            (name, above, _as_url(plots.heat_maps(comparison, resource)))
            for resource, (name, above) in zip(RESOURCES, heats, strict=True)
            if comparison.setting.tells_heat
        ],
        units={key: _as_url(plots.pods_per_unit(comparison, policy)) for key, policy in policies[:_MOST_POLICIES]},
        undrawn=max(len(policies) - _MOST_POLICIES, 0),
    )
