"""The few kinds of panel that the dashboards are made of, on Grafana's own builders."""

from grafana_foundation_sdk.builders import (
    bargauge,
    common,
    dashboard,
    prometheus,
    stat,
    statetimeline,
    table,
    timeseries,
)
from grafana_foundation_sdk.models import common as kinds
from grafana_foundation_sdk.models import dashboard as models
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

SOURCE = kinds.DataSourceRef(type_val="prometheus", uid="${datasource}")
NAMES = ("Cluster", "Job", "Kernels", "Servers", "Health")
OF_ONE_JOB = {"Job", "Kernels"}


def board(name, description, *parts, variables=()):
    """A part is a panel, or the title of a row."""
    made = (
        dashboard.Dashboard(f"jitterscope / {name}")
        .uid(f"jitterscope-{name.lower()}")
        .description(description)
        .tags(["jitterscope"])
        .time("now-3h", "now")
        .refresh("30s")
        .tooltip(models.DashboardCursorSync.CROSSHAIR)
        .links([_link(name, other) for other in NAMES if other != name])
        .with_variable(dashboard.DatasourceVariable("datasource").label("Data source").type("prometheus"))
    )
    for each in variables:
        made.with_variable(each)
    for number, part in enumerate(parts, 1):
        if isinstance(part, str):
            made.with_row(dashboard.Row(part).id(number))
        else:
            made.with_panel(part.id(number))
    return made


def variable(name, label, series, *, many=False):
    made = (
        dashboard.QueryVariable(name)
        .label(label)
        .datasource(SOURCE)
        .query(f"label_values({series}, {name})")
        .refresh(models.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .sort(models.VariableSort.ALPHABETICAL_ASC)
    )
    everything = models.VariableOption(text="All", value="$__all")
    return made.multi(True).include_all(True).all_value(".*").current(everything) if many else made


def annotation(name, expr, title, text):
    made = (
        dashboard.AnnotationQuery()
        .placement(None)
        .name(name)
        .datasource(SOURCE)
        .enable(True)
        .icon_color("red")
    )
    return made.expr(expr).title_format(title).text_format(text)


def stat_panel(title, about, unit, expr, *, bad_from=None, width=6):
    made = _panel(stat.Panel(), title, about, unit, width, 4).with_target(_query(expr).instant())
    steps = [("green", None), ("red", bad_from)] if bad_from else [("text", None)]
    return (
        made.thresholds(_thresholds(steps)).graph_mode(kinds.BigValueGraphMode.NONE).reduce_options(_last())
    )


def line_chart(title, about, unit, queries, *, stacked=False, width=12):
    """`queries` maps each legend to its expression."""
    made = _panel(timeseries.Panel(), title, about, unit, width, 8).min(0).fill_opacity(60 if stacked else 0)
    for letter, (legend, expr) in zip("ABCDEF", queries.items(), strict=False):
        made.with_target(_query(expr, letter).legend_format(legend).range())
    made.legend(common.VizLegendOptions().show_legend(True).display_mode(kinds.LegendDisplayMode.LIST))
    made.tooltip(
        common.VizTooltipOptions().mode(kinds.TooltipDisplayMode.MULTI).sort(kinds.SortOrder.DESCENDING)
    )
    return made.stacking(common.StackingConfig().mode(kinds.StackingMode.NORMAL)) if stacked else made


def bar_chart(title, about, unit, legend, expr, *, width=12):
    made = _panel(bargauge.Panel(), title, about, unit, width, 8).min(0).reduce_options(_last())
    made.with_target(_query(expr).legend_format(legend).instant()).thresholds(_thresholds([("orange", None)]))
    return made.orientation(kinds.VizOrientation.HORIZONTAL).display_name(
        f"${{__field.labels.{legend[2:-2]}}}"
    )


def heat_map(title, about, legend, expr):
    made = _panel(statetimeline.Panel(), title, about, "percentunit", 24, 10).per_page(32)
    steps = [("#8090a833", None), ("yellow", 0.05), ("orange", 0.1), ("red", 0.25)]
    made.thresholds(_thresholds(steps)).color_scheme(
        dashboard.FieldColor().mode(models.FieldColorModeId.THRESHOLDS)
    )
    made.show_value(kinds.VisibilityMode.NEVER).merge_values(True)
    return made.with_target(_query(expr).legend_format(legend).range())


def table_panel(title, about, unit, value, columns, expr, *, width=24):
    """A table of these labels, and last the value, by which it is sorted. A job's name links to its dashboard."""
    made = _panel(table.Panel(), title, about, "string", width, 8).no_value("-")
    made.with_target(_query(expr).format(PromQueryFormat.TABLE).instant())
    options = {
        "excludeByName": {"Time": True},
        "indexByName": {name: place for place, name in enumerate([*columns, "Value"])},
        "renameByName": {"Value": value},
    }
    made.with_transformation(models.DataTransformerConfig(id_val="organize", options=options))
    made.override_by_name(value, [models.DynamicConfigValue("unit", unit)])
    if "job_name" in columns:
        link = {"title": "Open the job", "url": _job_url("__value.raw")}
        made.override_by_name("job_name", [models.DynamicConfigValue("links", [link])])
    return made.sort_by([common.TableSortByFieldState().display_name(value).desc(True)])


def with_job_links(panel):
    """Each line of the panel links to its job's dashboard."""
    return panel.data_links(
        [dashboard.DashboardLink("Open the job").placement(None).url(_job_url("__field.labels.job_name"))]
    )


def _link(origin, target):
    """Grafana's own links pass every variable, and "All" matches no job in a dashboard of one."""
    passed = ["datasource", *["job_name"] * ({origin, target} <= OF_ONE_JOB)]
    query = "&".join(f"${{{name}:queryparam}}" for name in passed)
    link = dashboard.DashboardLink(target).type(models.DashboardLinkType.LINK).icon("dashboard")
    return link.url(f"/d/jitterscope-{target.lower()}?{query}").keep_time(True).placement(None)


def _job_url(field):
    kept = "${datasource:queryparam}&${__url_time_range}"
    return f"/d/jitterscope-job?var-job_name=${{{field}:percentencode}}&{kept}"


def _panel(made, title, about, unit, width, height):
    return made.title(title).description(about).datasource(SOURCE).unit(unit).span(width).height(height)


def _query(expr, letter="A"):
    return prometheus.Dataquery().ref_id(letter).datasource(SOURCE).expr(expr)


def _last():
    return common.ReduceDataOptions().calcs(["lastNotNull"])


def _thresholds(steps):
    made = dashboard.ThresholdsConfig().mode(models.ThresholdsMode.ABSOLUTE)
    return made.steps([models.Threshold(value=value, color=colour) for colour, value in steps])
