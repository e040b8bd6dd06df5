"""The story on a terminal, redrawn in place, or as plain lines where there is none."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from rich.console import Console, ConsoleOptions, RenderResult
from rich.live import Live
from rich.text import Text

from grounded_decision.loop.steer.status import SteeringStatus
from grounded_decision.reasons import Reason
from worker.demo.bar_chart import Bar, bar_chart
from worker.demo.story import Stage, Story, StoryEvent
from worker.demo.worker_readings import WorkerReading

_STYLES = {
    Stage.CERTIFIED: "green",
    Stage.ACTING: "green",
    Stage.DRIFT: "yellow",
    Stage.STEERING: "yellow",
    Stage.ALARM: "red",
    Stage.RELEARNED: "cyan",
    Stage.CHECKED: "green",
}
_SECONDS_PER_COLUMN = 0.7
_EVENT_LINES = len(Stage)
_MAX_WIDTH = 100
_CHART_HEIGHT = 3


class TerminalView:
    """It fits 80 columns and 24 lines. Users' text is never read as markup."""

    def __init__(self, console: Console, story: Story, heading: Sequence[str]) -> None:
        self._console, self._story, self._heading = console, story, heading
        self._acted_on: list[Bar] = []
        self._wrong: list[Bar] = []
        self._plotted: WorkerReading | None = None
        self._plotted_at_s = 0.0
        self._live: Live | None = None

    @contextmanager
    def shown(self) -> Iterator[None]:
        if not self._console.is_interactive:
            self._say(*self._heading, "Starting the worker.")
            yield
            self._say(*(line.plain for line in self._figures()))
            return
        with Live(self, console=self._console, auto_refresh=False) as self._live:
            self._live.refresh()
            yield

    def update(self, reading: WorkerReading, news: Sequence[StoryEvent], at_s: float) -> None:
        self._plot(reading, at_s)
        if self._live is None:
            self._say(*(_event_line(event).plain for event in news))
        else:
            self._live.refresh()

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        width = min(options.max_width, _MAX_WIDTH)
        for line in self._lines(width, options.ascii_only):
            line.no_wrap, line.overflow = True, "crop" if options.ascii_only else "ellipsis"
            yield line

    def _say(self, *lines: str) -> None:
        for line in lines:
            print(line, file=self._console.file, flush=True)

    def _plot(self, reading: WorkerReading, at_s: float) -> None:
        last = self._plotted = self._plotted or reading
        new = reading.verdicts - last.verdicts
        if not new or at_s - self._plotted_at_s < _SECONDS_PER_COLUMN:
            return
        self._plotted, self._plotted_at_s = reading, at_s
        steered = (reading.holds - last.holds)[Reason.ERROR_BUDGET]
        self._acted_on.append(Bar(new["act"] / new.total(), "blue", steered / new.total()))
        rate, target = reading.segment.unsettled_error_rate or 0, reading.segment.target or 0
        self._wrong.append(Bar(rate, "red" if rate > target else "green"))

    def _lines(self, width: int, ascii_only: bool) -> Iterator[Text]:
        story = self._story
        yield Text(self._heading[0], "bold")
        yield from (Text(line, "dim") for line in self._heading[1:])
        yield self._stages()
        if story.latest is None:
            yield Text("Starting the worker: decide, join and monitor.")
            return
        yield _title("Cases acted on", "yellow is held by steering")
        yield from bar_chart(self._acted_on, 1, width, _CHART_HEIGHT, ascii_only)
        target = story.latest.segment.target or 0
        yield _title("Recent acts reported wrong", f"red is over {100 * target:g}%")
        yield from bar_chart(self._wrong, 2 * target, width, _CHART_HEIGHT, ascii_only)
        yield from self._figures()
        yield from map(_event_line, story.events[-_EVENT_LINES:])

    def _stages(self) -> Text:
        story = self._story
        now = story.events[-1].stage if story.events else None
        names = [
            Text(
                stage,
                "dim" if stage in story.missing else _STYLES[stage] + " reverse" * (stage == now),
            )
            for stage in story.stages
        ]
        return Text(" > ").join(names)

    def _figures(self) -> Iterator[Text]:
        if (reading := self._story.latest) is None:
            return
        status, segment = reading.status, reading.segment
        if segment.steering:
            yield _steering_line(segment.steering)
            yield Text(
                "Steering's result is measured, not proved. The certificate is the proof.", "dim"
            )
        yield Text(
            f"Cases {status.cases:,}   acts {status.acts:,}   wrong {status.errors:,}   "
            f"alarms {status.alarms}   promotions {status.promotions}"
        )
        if (segment.holding or segment.alarm_at_ms) and (episode := segment.episode):
            attempt = f"attempt {episode.attempt} is running" if episode.running else "waiting"
            yield Text(f"Re-learning has {episode.cases:,} settled cases; {attempt}.", "cyan")
        elif segment.observed is None:
            yield Text("No acts have settled yet that count towards the bound.")
        else:
            yield Text(
                f"Of the last {segment.trials:,} settled acts {segment.observed:.1%} were wrong "
                f"(upper bound {segment.upper_bound:.1%})."
            )


def _title(name: str, legend: str) -> Text:
    return Text.assemble((name, "bold"), (f"  {legend}", "dim"))


def _steering_line(steering: SteeringStatus) -> Text:
    if steering.cutoff is None:
        cutoff = "as certified"
    else:
        cutoff = (
            "below all scores" if steering.forecast_error_rate is None else f"{steering.cutoff:.3g}"
        )
    return Text.assemble(
        "Error budget ",
        (f"{round(steering.budget):+,} errors", "red" if steering.budget < 0 else "green"),
        "   cut-off ",
        (cutoff, "" if steering.cutoff is None else "yellow"),
        "   held by steering ",
        (f"{steering.share_held:.0%}", "yellow" if steering.share_held else ""),
    )


def _event_line(event: StoryEvent) -> Text:
    stage = (f"{event.stage:<11}", f"bold {_STYLES[event.stage]}")
    return Text.assemble((f"{event.at_s:3.0f} s ", "dim"), stage, event.text)
