"""Which rows make an episode, and how it ended. One misplaced boundary changes the mean return."""

from dataclasses import dataclass, fields, replace

import numpy as np

from offlens._util.errors import InputError
from offlens.data.columns import Array, Locate
from offlens.data.dataset import Ending
from offlens.formats.options import ReadOptions

_JOIN_OR_SPLIT = (
    "pass --repeated-ids join if an id is always one episode, or --repeated-ids split if ids are "
    "used again"
)


@dataclass(frozen=True)
class Marks:
    """What a log says about its episodes, by role: a value per row, or None."""

    rows: Array  # Each row's position in the source.
    terminal: Array | None = None
    timeout: Array | None = None
    done: Array | None = None  # The episode ends here, for either reason.
    start: Array | None = None
    episode: Array | None = None
    step: Array | None = None
    stream: Array | None = None  # Which of several environments, run side by side, wrote the row.
    final: Array | None = None  # The row holds only an observation.

    def take(self, index: Array) -> "Marks":
        columns = ((field.name, getattr(self, field.name)) for field in fields(self))
        return replace(self, **{key: value[index] for key, value in columns if value is not None})

    def any_of(self, *flags: Array | None) -> Array:
        union = np.zeros(len(self.rows), np.bool_)
        for flag in flags:
            if flag is not None:
                union |= flag
        return union

    @property
    def flagged(self) -> Array:
        # Where there is a `done` it decides: d3rlpy sets `terminals` on two rows of an episode.
        return self.any_of(self.terminal if self.done is None else self.done, self.timeout)

    @property
    def terminated(self) -> Array:
        if self.terminal is not None or self.done is None:
            return self.any_of(self.terminal)
        timeout = self.any_of(self.timeout)
        # Gym's `done` covers time limits too; one that misses a time limit means "terminal".
        return self.done if np.any(timeout & ~self.done) else self.done & ~timeout

    def last_of_run(self, *keys: Array | None) -> Array:
        """Rows after which one of the keys changes, and the very last."""
        last = self.any_of(*(np.append(k[1:] != k[:-1], True) for k in keys if k is not None))
        last[-1] = True
        return last


@dataclass(frozen=True)
class Arrangement:
    marks: Marks  # In order, episode after episode.
    ids_decide: bool = False  # An id is exactly one episode.
    interleaved: bool = False  # Episodes ran side by side, so any of them may be unfinished.


def arrange(marks: Marks, options: ReadOptions, locate: Locate) -> Arrangement:
    """Bring each episode's rows together, in the order of their steps."""
    if marks.stream is not None:
        marks = marks.take(np.argsort(marks.stream, kind="stable"))
    if marks.episode is None or options.repeated_ids == "split":
        return Arrangement(_in_step_order(marks))
    last = marks.last_of_run(marks.stream, marks.episode)
    runs = marks.take(np.flatnonzero(last))
    assert runs.episode is not None
    keys = [key for key in (runs.episode, runs.stream) if key is not None]
    runs = runs.take(np.lexsort(keys))
    scattered = ~runs.last_of_run(runs.stream, runs.episode)
    rising = _steps_rise(marks, last)
    if rising and not scattered.any():
        return Arrangement(marks, ids_decide=True)

    keys = [
        key for key in (marks.step, marks.final, marks.episode, marks.stream) if key is not None
    ]
    joined = marks.take(np.lexsort(keys))
    joined_last = joined.last_of_run(joined.stream, joined.episode)
    if marks.step is not None:
        one_each = _steps_rise(joined, joined_last)
    else:
        early = joined.flagged & ~_closing(joined, joined_last)
        one_each = bool(joined.flagged.any() and not early.any())
    if one_each or options.repeated_ids == "join":
        in_time_order = np.all((np.diff(joined.rows) > 0) | joined_last[:-1])
        return Arrangement(joined, ids_decide=True, interleaved=bool(in_time_order))
    if _runs_are_episodes(marks, last):
        return Arrangement(marks, ids_decide=True)
    if marks.step is not None:
        twice = (joined.step[1:] == joined.step[:-1]) & ~joined_last[:-1]  # type: ignore[index]
        row = int(joined.rows[twice.argmax() + 1])
        raise InputError(
            f"{locate(row)} repeats an earlier row's episode and step: remove it, name the column "
            "that tells them apart with --column stream=NAME, or ignore the steps with "
            "--column step="
        )
    raise InputError(
        f"the episode id of {locate(int(runs.rows[scattered.argmax()]))} comes back after other "
        f"episodes: name a step column with --column step=NAME, or {_JOIN_OR_SPLIT}"
    )


def _closing(marks: Marks, last: Array) -> Array:
    """Rows that may carry an episode's end flag: its last, and the one before a final row."""
    return last | np.append(marks.any_of(marks.final)[1:], False)


def _steps_rise(marks: Marks, last: Array) -> bool:
    if marks.step is None:
        return True
    final = marks.any_of(marks.final)
    rises = ((marks.step[1:] > marks.step[:-1]) | final[1:]) & ~final[:-1]
    return bool(np.all(rises | last[:-1]))


def _runs_are_episodes(marks: Marks, last: Array) -> bool:
    """Whether each run of one id is plainly a whole episode, as when every part counts from 0."""
    if marks.step is not None:
        firsts = marks.step[np.roll(last, 1)]
        return _steps_rise(marks, last) and bool(np.all(firsts == firsts[0]))
    flagged = marks.flagged | marks.any_of(marks.final)
    return bool(flagged[last][:-1].all())


def _in_step_order(marks: Marks) -> Marks:
    """Without ids, a step column can order the rows only if it counts through the whole log."""
    if marks.step is None or _steps_rise(marks, marks.last_of_run(marks.stream)):
        return marks
    ordered = marks.take(np.lexsort([k for k in (marks.step, marks.stream) if k is not None]))
    return ordered if _steps_rise(ordered, ordered.last_of_run(ordered.stream)) else marks


def find_stops(
    arranged: Arrangement, jumps: Array | None, options: ReadOptions, locate: Locate
) -> Array:
    """One past each episode's last row. `jumps`: a row's next observation is not the next row's."""
    marks, horizon = arranged.marks, options.horizon
    flagged = marks.flagged
    last = marks.last_of_run(marks.stream, marks.episode)

    def refuse(rows: Array, problem: str) -> None:
        if rows.any():
            raise InputError(f"{locate(int(marks.rows[rows.argmax()]))}: {problem}")

    starts = marks.any_of(marks.start)
    if not arranged.ids_decide:
        if marks.episode is None and horizon is None and not (flagged.any() or starts.any()):
            raise InputError(
                "nothing marks where episodes end: name an episode column with --column "
                "episode=NAME or an end flag with --column done=NAME, or pass --horizon STEPS"
            )
        if marks.step is not None:
            restarts = np.append(marks.step[1:] <= marks.step[:-1], False) & ~last
            refuse(
                np.roll(restarts, 1) & (marks.step != marks.step.min()),
                "the steps are out of order: name an episode column with --column episode=NAME, "
                "or ignore the steps with --column step=",
            )
            last |= restarts
        last |= flagged | np.roll(starts, -1)
    elif options.repeated_ids != "join":
        inside = (flagged | np.roll(starts, -1)) & ~last
        refuse(inside, f"a flag ends the episode, but its id goes on: {_JOIN_OR_SPLIT}")

    if horizon is not None:
        stops = np.flatnonzero(last) + 1
        lengths = np.diff(stops, prepend=0)
        elapsed = np.arange(1, len(last) + 1) - np.repeat(stops - lengths, lengths)
        if arranged.ids_decide:
            refuse(elapsed > horizon, f"the episode runs past --horizon {horizon}")
        last |= elapsed % horizon == 0
    if jumps is not None:
        jumps = jumps & ~last
        # A few jumps are ends that nothing flagged; many mean that the rows were shuffled.
        if arranged.ids_decide or 2 * jumps.sum() > (~last).sum():
            refuse(
                jumps,
                "its next observation is not the following row's observation, so rows are missing "
                "or out of order: name --column episode=NAME and --column step=NAME, or ignore "
                "the next observations with --column next_observation=",
            )
        last |= jumps
    if marks.step is not None and _counts_within_episodes(marks.step[np.roll(last, 1)]):
        strides = np.diff(marks.step.astype(np.float64), prepend=0)
        within = ~np.roll(last, 1)
        if 2 * np.sum(within & (strides == 1)) > within.sum():
            refuse(
                within & (strides > 1),
                "the step before this one is missing: restore it, or ignore the steps with "
                "--column step=",
            )
    return np.flatnonzero(last) + 1


def _counts_within_episodes(first_steps: Array) -> bool:
    return bool(2 * np.sum(first_steps == first_steps.min()) > len(first_steps))


def find_endings(arranged: Arrangement, stops: Array, horizon: int | None) -> Array:
    marks = arranged.marks
    ends, lengths = marks.take(stops - 1), np.diff(stops, prepend=0)
    flagged = ends.flagged
    if not flagged.any() and (marks.episode is not None or marks.any_of(marks.start).any()):
        whole = np.ones(len(stops), np.bool_)
    elif ends.any_of(ends.timeout).any():
        whole = flagged  # This log flags its time limits, so an end without a flag is not one.
    else:
        # An episode that another followed has ended. One that was running when the log stopped
        # has ended only if it is as long as others that hit the time limit.
        running = ends.last_of_run(ends.stream) | arranged.interleaved
        at_limit = ~flagged & (lengths == (horizon or lengths.max()))
        whole = ~running | (at_limit & (at_limit.sum() > 1))
    whole = whole | flagged | (lengths == (horizon or 0))
    endings = np.where(whole, Ending.TRUNCATED, Ending.CUT).astype(np.uint8)
    endings[ends.terminated] = Ending.TERMINATED
    return endings


def begun_late(marks: Marks, stops: Array) -> Array:
    """Episodes whose first steps came before the log began, so that their return is unknown."""
    firsts = marks.take(stops - np.diff(stops, prepend=0))
    late = firsts.any_of()
    if firsts.step is not None and _counts_within_episodes(firsts.step):
        lasts = marks.take(stops - 1)
        assert lasts.step is not None
        # Environments run side by side may share one clock, which an episode's end does not reset.
        takes_over = np.isin(firsts.step - 1, lasts.step) & (firsts.rows > lasts.rows.min())
        late |= (firsts.step > firsts.step.min()) & ~takes_over
    if firsts.start is not None and firsts.start[1:].any():
        late[0] |= not firsts.start[0]
    return late
