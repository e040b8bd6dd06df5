"""The story on a terminal, redrawn in place, or as plain lines where there is none."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from rich.console import Console, ConsoleOptions, RenderResult
from rich.live import Live
from rich.text import Text

from worker.demo.readings import Reading
from worker.demo.story import Event, Stage, Story

_STYLES = {
    Stage.CERTIFIED: "green",
    Stage.ACTING: "green",
    Stage.DRIFT: "yellow",
    Stage.ALARM: "red",
    Stage.HOLDING: "red",
    Stage.RELEARNED: "cyan",
    Stage.ACTING_AGAIN: "green",
}
_BLOCKS, _ASCII_BLOCKS = " ▁▂▃▄▅▆▇█", " ___===##"
_SECONDS_PER_COLUMN = 0.7
_EVENT_LINES = len(Stage)
_MAX_WIDTH = 100
_AXIS_WIDTH = 6


@dataclass(frozen=True)
class _Column:
    at_s: float
    verdicts: Counter[str]
    act_share: float
    error_rate: float


class View:
    """It fits 80 columns and 24 lines. Users' text is never read as markup."""

    def __init__(self, console: Console, story: Story, heading: Sequence[str]) -> None:
        self._console, self._story, self._heading = console, story, heading
        self._columns: list[_Column] = []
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

    def update(self, reading: Reading, news: Sequence[Event], at_s: float) -> None:
        self._plot(reading, at_s)
        if self._live is None:
            self._say(*(_event_line(event).plain for event in news))
        else:
            self._live.refresh()

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        width = min(options.max_width, _MAX_WIDTH)
        for line in self._lines(width, _ASCII_BLOCKS if options.ascii_only else _BLOCKS):
            line.no_wrap, line.overflow = True, "crop" if options.ascii_only else "ellipsis"
            yield line

    def _say(self, *lines: str) -> None:
        for line in lines:
            print(line, file=self._console.file, flush=True)

    def _plot(self, reading: Reading, at_s: float) -> None:
        last = self._columns[-1] if self._columns else _Column(0, Counter(), 0, 0)
        new = reading.verdicts - last.verdicts
        if new and at_s - last.at_s >= _SECONDS_PER_COLUMN:
            errors = reading.segment.unsettled_error_rate or 0
            self._columns.append(_Column(at_s, reading.verdicts, new["act"] / new.total(), errors))

    def _lines(self, width: int, blocks: str) -> Iterator[Text]:
        story, columns = self._story, self._columns[_AXIS_WIDTH - width :]
        yield Text(self._heading[0], "bold")
        yield from (Text(line, "dim") for line in self._heading[1:])
        yield self._stages()
        if story.latest is None:
            yield Text("Starting the worker: decide, join and monitor.")
            return
        yield Text("Cases acted on", "bold")
        shares = [(column.act_share, "blue") for column in columns]
        yield from _chart(shares, 1, 3, blocks)
        target = story.latest.segment.target or 0
        rates = [(c.error_rate, "red" if c.error_rate > target else "green") for c in columns]
        yield Text.assemble(
            ("Recent acts reported wrong", "bold"), (f"  red is over {100 * target:g}%", "dim")
        )
        yield from _chart(rates, max([2 * target, *(rate for rate, _ in rates)]), 4, blocks)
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
        yield Text(
            f"Cases {status.cases:,}   acts {status.acts:,}   wrong {status.errors:,}   "
            f"alarms {status.alarms}   promotions {status.promotions}"
        )
        if segment.holding and (episode := segment.episode):
            attempt = f"attempt {episode.attempt} is running" if episode.running else "waiting"
            yield Text(f"Re-learning has {episode.cases:,} settled cases; {attempt}.", "cyan")
        elif segment.observed is None:
            yield Text("No acts have settled under these params yet.")
        else:
            yield Text(
                f"Of the last {segment.trials:,} settled acts {segment.observed:.1%} were wrong "
                f"(upper bound {segment.upper_bound:.1%})."
            )


def _event_line(event: Event) -> Text:
    stage = (f"{event.stage:<13}", f"bold {_STYLES[event.stage]}")
    return Text.assemble((f"{event.at_s:3.0f} s ", "dim"), stage, event.text)


def _chart(
    values: Sequence[tuple[float, str]], top: float, height: int, blocks: str
) -> Iterator[Text]:
    steps = len(blocks) - 1
    for row in reversed(range(height)):
        label = f"{top:.0%}" if row == height - 1 else "" if row else "0%"
        line = Text.assemble((f"{label:>{_AXIS_WIDTH - 1}} ", "dim"))
        for value, style in values:
            filled = math.ceil(value / top * height * steps) - row * steps
            line.append(blocks[min(max(filled, 0), steps)], style)
        yield line
