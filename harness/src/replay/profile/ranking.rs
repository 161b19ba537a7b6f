//! The few that matter among any number of clients or accounts.

use super::{Activity, Population};

const LISTED: usize = 10;

/// Keeps the leaders, and of equals those that came first.
pub(super) struct Ranking<Id> {
    population: Population,
    busiest: Vec<(Id, Activity)>,
    most_refused: Vec<(Id, Activity)>,
}

impl<Id: Copy> Ranking<Id> {
    pub(super) fn new() -> Self {
        Ranking {
            population: Population::default(),
            busiest: Vec::new(),
            most_refused: Vec::new(),
        }
    }

    pub(super) fn add(&mut self, id: Id, activity: Activity) {
        self.population.count += 1;
        enter(&mut self.busiest, (id, activity), |activity| activity.peak);
        if activity.refused > 0 {
            self.population.refused += 1;
            enter(&mut self.most_refused, (id, activity), |activity| {
                activity.refused
            });
        }
    }

    pub(super) fn finish(self, label: impl Fn(Id) -> String) -> Population {
        let labelled = |list: Vec<(Id, Activity)>| {
            list.into_iter()
                .map(|(id, activity)| (label(id), activity))
                .collect()
        };
        Population {
            busiest: labelled(self.busiest),
            most_refused: labelled(self.most_refused),
            ..self.population
        }
    }
}

fn enter<Id>(list: &mut Vec<(Id, Activity)>, new: (Id, Activity), score: fn(&Activity) -> u64) {
    let place = list.partition_point(|(_, listed)| score(listed) >= score(&new.1));
    if place < LISTED {
        list.truncate(LISTED - 1);
        list.insert(place, new);
    }
}
