//! One window as a later process can use it, and back.

use crate::{
    meter::{
        Ask, Meter, MeterRequest, WordRequest,
        rolling::{Head, Salted, Ticks, Window, WindowRequest},
    },
    saved::{Content, Counted, Counts},
    table::{Key, Table},
    time::timer::Timer,
};

/// What a window counts, if anything. `skew` has been added to a rolling window's time. The outer
/// `None` says that its head has changed.
pub(super) fn try_read(
    meter: Meter<'_>,
    skew: u32,
    timer: &Timer,
    window: Salted<'_>,
    seen: Head,
) -> Option<Option<Counted>> {
    let ticks = match meter {
        Meter::Rolling(ticks) => ticks,
        Meter::Word(meter) => return Some(meter.saved(seen.0, timer).map(Counted::Word)),
    };
    let counts = window.try_counts(seen, ticks.present(timer.latest()).later_by(skew))?;
    let before = ticks.before_numbering(timer);
    let from_the_origin = |&(tick, count): &(u32, u32)| {
        (
            before.saturating_add(tick.saturating_sub(skew).into()),
            count,
        )
    };
    Some(
        (!counts.is_empty()).then(|| Counted::Counts(counts.iter().map(from_the_origin).collect())),
    )
}

/// The charges that bring back what still counts, for a window that has no skew yet.
fn charges(
    ticks: &Ticks,
    counts: Counts<'_>,
    timer: &Timer,
) -> impl Iterator<Item = WindowRequest> {
    let (before, present) = (
        ticks.before_numbering(timer),
        ticks.present(timer.at_start()),
    );
    counts.iter().filter_map(move |(tick, count)| {
        let tick = tick.checked_sub(before)?.min(present.now.into()) as u32;
        (tick > 0 && count > 0 && present.counts(tick)).then(|| present.replay(tick, count))
    })
}

pub(super) fn still_counts(meter: Meter<'_>, content: Content<'_>, timer: &Timer) -> bool {
    match (meter, content) {
        (Meter::Rolling(ticks), Content::Counts(counts)) => {
            charges(ticks, counts, timer).next().is_some()
        }
        (Meter::Word(meter), Content::Word(word)) => meter.restored(word, timer).is_some(),
        _ => false,
    }
}

pub(super) fn restore_own(meter: Meter<'_>, content: Content<'_>, timer: &Timer, window: &Window) {
    match (meter, content) {
        (Meter::Rolling(ticks), Content::Counts(counts)) => {
            charges(ticks, counts, timer).for_each(|it| _ = window.charge(it));
        }
        (Meter::Word(meter), Content::Word(word)) => {
            window.set_word(meter.restored(word, timer).unwrap_or(0), 0);
        }
        _ => {}
    }
}

pub(super) fn restore_in_table(
    meter: Meter<'_>,
    content: Content<'_>,
    timer: &Timer,
    table: &Table,
    key: Key,
) {
    match (meter, content) {
        (Meter::Rolling(ticks), Content::Counts(counts)) => {
            charges(ticks, counts, timer).for_each(|it| _ = table.charge(key, 0, it, timer));
        }
        (Meter::Word(meter), Content::Word(word)) => {
            // The charge only gives the key a record.
            let any = WordRequest::new(meter, Ask::new(timer, 1, 1)).excess(1);
            if let Some(word) = meter.restored(word, timer)
                && let (_, Some(holding)) = table.charge(key, 0, any, timer)
            {
                table.revisit(holding, 0, |window, seen| {
                    window.swap(seen, Head(word)).then_some(())
                });
            }
        }
        _ => {}
    }
}
