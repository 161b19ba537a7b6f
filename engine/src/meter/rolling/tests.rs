//! States that only a race reaches through the public API, staged one step at a time.

use super::{head::Form, light::Light, ring::Ring, wide::WideRing, *};
use crate::meter::MeterRequest;
use crate::sync::size::{LOG_BITS, MAX_NARROW_SUM};

fn request(now: u32, cost: u32) -> WindowRequest {
    WindowRequest {
        now,
        span: 60,
        limit: 10_000_000,
        cost,
    }
}

fn counts(window: &Window, now: u32) -> Vec<(u32, u32)> {
    window.counts(request(now, 1))
}

fn with_charges(charges: &[(u32, u32)]) -> Window {
    let window = Window::default();
    for &(now, cost) in charges {
        assert!(window.charge(request(now, cost)).fits());
    }
    window
}

#[test]
fn a_window_takes_the_narrowest_form_that_holds_its_counts() {
    let form = |charges| with_charges(charges).salted(0).head().form();
    assert_eq!(form(&[(1, 63), (30, 63), (60, 63), (61, 63)]), Form::Inline);
    assert_eq!(form(&[(1, 1), (2, 1), (3, 1), (4, 1)]), Form::Light);
    assert_eq!(form(&[(1, 5), (2, 5), (3, 12), (50, 12)]), Form::Light);
    assert_eq!(form(&[(1, 5), (2, 5), (3, 12), (50, 13)]), Form::Narrow);
    assert_eq!(form(&[(1, 16), (2, 1), (3, 1), (4, 1)]), Form::Narrow);
    assert_eq!(form(&[(1, 63), (1, 1)]), Form::Narrow);
    assert_eq!(form(&[(1, 65_535), (2, 65_535)]), Form::Narrow);
    assert_eq!(form(&[(1, 65_535), (1, 1)]), Form::Narrow);
    assert_eq!(form(&[(1, 65_535), (1, 1), (2, 1)]), Form::Wide);
    assert_eq!(form(&[(1, 1), (2, MAX_NARROW_SUM - 1)]), Form::Narrow);
    assert_eq!(form(&[(1, 1), (2, MAX_NARROW_SUM - 1), (2, 1)]), Form::Wide);
    assert_eq!(form(&[(1, 64), (2, MAX_NARROW_SUM - 63)]), Form::Wide);
    assert_eq!(form(&[(1, 70_000), (2, 1), (62, 1)]), Form::Inline);
}

#[test]
fn every_log_reaches_the_ring_whole_from_every_place_in_a_word() {
    for (log, tick) in (0..1 << LOG_BITS).flat_map(|log| (500..509).map(move |tick| (log, tick))) {
        let (light, ring) = (Light { tick, fields: log }, Ring::default());
        let runs = format!("{log:b}");
        let logged = runs.rsplit('0').map(|ones| ones.len() as u32);
        let mut expected = Vec::from_iter(logged.chain([0; 30]).take(30));
        let in_ring = || Vec::from_iter((0..30).map(|age| ring.narrow_count(tick - age)));

        let newest = std::mem::take(&mut expected[0]);
        ring.complete(light);
        assert_eq!((in_ring(), light.count()), (expected.clone(), newest));
        expected[0] = newest;
        ring.close_narrow(tick, light.count());
        assert_eq!(in_ring(), expected);
    }
}

#[test]
fn a_light_window_answers_as_its_counts_do() {
    let mut forms = Vec::new();
    for (span, pause, burst) in [(10, 2, 3), (60, 1, 4), (60, 3, 2), (61, 7, 6), (60, 19, 13)] {
        let (window, mut plain) = (Window::default(), Vec::new());
        let (mut now, mut random) = (1, 1_u32);
        for _ in 0..3000 {
            random = random.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
            let is_burst = (random >> 8).is_multiple_of(16);
            now += (random >> 16) % (pause + 1) + u32::from((random >> 24) == 0) * span;
            let request = WindowRequest::new(now, span, 130, if is_burst { burst } else { 1 });
            let fits = WindowAnswer::of_counts(request, false, plain.iter().copied()).fits();
            plain.retain(|&(tick, _)| request.counts(tick));
            plain.extend(fits.then_some((now, request.cost)));
            let expected = WindowAnswer::of_counts(request, fits, plain.iter().copied());
            assert_eq!(window.charge(request), expected, "{request:?} on {plain:?}");
            forms.push(window.salted(0).head().form());
        }
    }
    let share = |form| forms.iter().filter(|&&it| it == form).count() * 100 / forms.len();
    assert!(share(Form::Light) > 50 && share(Form::Narrow) > 5);
}

#[test]
fn a_close_that_comes_a_turn_late_changes_nothing() {
    let ring = Ring::default();
    for (tick, count) in [(7, 300), (7 + 504, 2), (7, 300)] {
        ring.close_narrow(tick, count);
    }
    assert_eq!(ring.narrow_count(7 + 504), 2);
    assert_eq!(ring.first_in(460..520, None), Some((511, 2)));
}

#[test]
fn ticks_that_are_summed_at_once_are_those_that_a_walk_finds() {
    let mut summed = 0;
    for (gap, count) in [(1, 15), (2, 1), (7, 9), (15, 3), (16, 3)] {
        let (ring, ticks) = (Ring::default(), 500..561);
        // What a turn before left behind must not count.
        (400..490).for_each(|tick| ring.close_narrow(tick, 5));
        (ticks.clone().step_by(gap)).for_each(|tick| ring.close_narrow(tick, count));
        for gone in ticks.flat_map(|start| (start + 1..start + 70).map(move |end| start..end)) {
            let Some((sum, next)) = ring.sum_and_next(gone.clone()) else {
                continue;
            };
            let later = ring.first_in(gone.end..561, None);
            assert_eq!(later, Some((next, count)), "{gone:?}");
            assert_eq!(sum, gone.map(|tick| ring.narrow_count(tick)).sum::<u32>());
            summed += 1;
        }
        ring.close_narrow(561, 16);
        assert_eq!(ring.sum_and_next(500..501), None);
    }
    assert!(summed > 1500, "{summed}");
}

#[test]
fn a_late_close_does_not_undo_a_give_back() {
    let ring = WideRing::boxed();
    ring.close(7, 5);
    ring.give_back(7, 5);
    ring.close(7, 5);
    assert_eq!(ring.count(7), Some(0));
}

#[test]
fn whoever_finds_a_seal_finishes_the_roll() {
    for cost in [2, 200, 200_000, 2_000_000] {
        let window = with_charges(&[(1, cost), (2, cost)]);
        let stalled = window.salted(0).head();
        assert!(window.salted(0).swap(stalled, stalled.sealed()));
        window.give_back(request(2, 1), 2_u32, 1);
        window.charge(request(3, 5));
        assert_eq!(counts(&window, 3), [(1, cost), (2, cost - 1), (3, 5)]);
    }
}

#[test]
fn the_newest_count_is_found_without_the_note() {
    for steps in 0..3 {
        let window = with_charges(&[(1, 100), (2, 200), (3, 300)]);
        // As a roller that has stalled would leave it.
        let note = &window.ring.get().unwrap().note;
        note.set(2, arithmetic::Total::empty(2).plus(100));
        let mut expected = vec![(1, 100), (2, 200), (3, 300)];
        if steps == 1 {
            window.give_back(request(3, 1), 3_u32, 999);
            expected.pop();
        } else if steps == 2 {
            window.charge(request(4, 5));
            expected.push((4, 5));
        }
        assert_eq!(counts(&window, 4), expected);
    }
}

#[test]
fn a_cost_is_sure_to_fit_only_beside_all_that_the_window_counts() {
    for (used, ticks) in [(7, 1), (7, 4), (700, 1)] {
        let ones = (1..=ticks).map(|tick| (tick, 1));
        let window = with_charges(&Vec::from_iter(ones.chain([(5, used - ticks)])));
        let fits = |cost| {
            (window.salted(0).head()).is_sure_to_fit(WindowRequest::new(5, 60, used + 3, cost))
        };
        assert!(fits(3) && !fits(4));
    }
}

#[test]
fn a_new_owner_inherits_nothing_in_any_form() {
    let costs = [1, 13, 200, 70_000];
    for (old, new) in costs
        .into_iter()
        .flat_map(|old| costs.map(|new| (old, new)))
    {
        let window = with_charges(&[1, 2, 3, 4, 5].map(|tick| (tick, old)));
        let (before, after) = (window.salted(0), window.salted(1 << 35));
        let stale = before.head();
        before.restart(after.salt, || request(5, 1));
        assert!(request(5, 1).try_charge(before, stale).is_none());
        for (charges, now) in (1..).zip(5..12) {
            let charge = || request(now, new).try_charge(after, after.head());
            let answer = std::iter::repeat_with(charge).flatten().next().unwrap();
            assert_eq!(answer.used(), charges * new, "{new} after {old}");
        }
        // A give-back to a closed tick has the whole ring summed anew.
        let give_back = after.try_give_back(after.head(), request(11, 1), 5, new);
        let counts = give_back.and_then(|()| after.try_counts(after.head(), request(11, 1)));
        assert_eq!(counts, Some(Vec::from_iter((6..12).map(|it| (it, new)))));
    }
}

#[test]
fn an_idle_window_has_no_counts_in_any_form() {
    for cost in [1, 100, 5000, 2_000_000] {
        let window = Window::default();
        assert!(window.charge(request(1, cost)).fits());
        assert_eq!(window.counts(request(62, 1)), []);
    }
}
