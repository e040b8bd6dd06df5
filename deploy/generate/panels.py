"""The kinds of panel that the dashboard is made of, in Grafana's foundation SDK."""

from collections.abc import Mapping, Sequence
from string import ascii_uppercase

from grafana_foundation_sdk.builders import common as options
from grafana_foundation_sdk.builders import prometheus, stat, table, timeseries
from grafana_foundation_sdk.builders.dashboard import FieldColor, ThresholdsConfig
from grafana_foundation_sdk.models import common
from grafana_foundation_sdk.models.dashboard import (
    DataTransformerConfig,
    DynamicConfigValue,
    FieldColorModeId,
    Threshold,
    ThresholdsMode,
    ValueMap,
    ValueMappingResult,
)
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

DATASOURCE = common.DataSourceRef(type_val="prometheus", uid="${datasource}")
SHARE = "percentunit"
# The words and the colour for each of the values 0, 1, 2, ...
Words = Sequence[tuple[str, str]]


def chart(
    title: str,
    description: str,
    unit: str,
    lines: Mapping[str, str],
    colours: Mapping[str, str] | None = None,
    width: int = 8,
    signed: bool = False,
) -> timeseries.Panel:
    """`lines` has a query for each legend, and `colours` a colour for some lines' names."""
    panel = (
        timeseries.Panel()
        .title(title)
        .description(description)
        .datasource(DATASOURCE)
        .span(width)
        .height(8)
        .unit(unit)
        .line_width(2)
        .show_points(common.VisibilityMode.NEVER)
        .color_scheme(FieldColor().mode(FieldColorModeId.PALETTE_CLASSIC))
        .legend(
            options.VizLegendOptions()
            .show_legend(True)
            .display_mode(common.LegendDisplayMode.LIST)
            .placement(common.LegendPlacement.BOTTOM)
        )
        .tooltip(
            options.VizTooltipOptions()
            .mode(common.TooltipDisplayMode.MULTI)
            .sort(common.SortOrder.DESCENDING)
        )
    )
    if not signed:
        panel.min(0)
    for letter, (legend, query) in zip(ascii_uppercase, lines.items(), strict=False):
        panel.with_target(_query(letter, query).legend_format(legend).range())
    for name, colour in (colours or {}).items():
        fixed = FieldColor().mode(FieldColorModeId.FIXED).fixed_color(colour).build()
        panel.override_by_name(name, [DynamicConfigValue("color", fixed)])
    return panel


def tile(title: str, description: str, query: str, legend: str = "") -> stat.Panel:
    """The present value, or with a legend the present series' names."""
    plain = ThresholdsConfig().mode(ThresholdsMode.ABSOLUTE).steps([Threshold(color="text")])
    return (
        stat.Panel()
        .title(title)
        .description(description)
        .datasource(DATASOURCE)
        .span(4)
        .height(4)
        .no_value("Unknown")
        .thresholds(plain)
        .color_mode(common.BigValueColorMode.VALUE)
        .graph_mode(common.BigValueGraphMode.NONE)
        .text_mode(common.BigValueTextMode.NAME if legend else common.BigValueTextMode.VALUE)
        .reduce_options(options.ReduceDataOptions().calcs(["lastNotNull"]))
        .with_target(_query("A", query).legend_format(legend or title).instant())
    )


def in_words(words: Words) -> ValueMap:
    return ValueMap(
        {
            str(value): ValueMappingResult(text, colour, index=value)
            for value, (text, colour) in enumerate(words)
        }
    )


def grid(
    title: str, description: str, columns: Mapping[str, str], words: Mapping[str, Words]
) -> table.Panel:
    """Columns hold shares, except those in `words`, the first of which sorts the rows."""
    panel = (
        table.Panel()
        .title(title)
        .description(description)
        .datasource(DATASOURCE)
        .span(24)
        .height(7)
        .show_header(True)
        .sort_by([options.TableSortByFieldState().display_name(next(iter(words))).desc(True)])
    )
    names = {}
    for letter, (name, query) in zip(ascii_uppercase, columns.items(), strict=False):
        panel.with_target(_query(letter, query).format(PromQueryFormat.TABLE).instant())
        names[f"Value #{letter}"] = name
        looks: dict[str, object] = {"unit": SHARE}
        if name in words:
            cell = common.TableColorTextCellOptions()
            looks = {"mappings": [in_words(words[name])], "custom.cellOptions": cell}
        panel.override_by_name(name, [DynamicConfigValue(*look) for look in looks.items()])
    renaming = {"excludeByName": {"Time": True}, "renameByName": names}
    return panel.transformations(
        [
            DataTransformerConfig("merge", options={}),
            DataTransformerConfig("organize", options=renaming),
        ]
    )


def _query(letter: str, query: str) -> prometheus.Dataquery:
    return prometheus.Dataquery().ref_id(letter).datasource(DATASOURCE).expr(query)
