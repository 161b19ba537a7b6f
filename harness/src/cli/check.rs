//! `--max-refused` and `--max-newly-refused`.

use crate::{
    gate::{Failures, Threshold},
    replay::{Refused, Replayed, only_refusals, sizing::Projection, timeline::Sorted},
    text::counted,
};
use anyhow::{Result, bail, ensure};
use std::fmt::Display;

pub struct Check<'a> {
    pub flag: &'a str,
    /// `None` if it was not asked for.
    pub most: Option<&'a Threshold>,
    pub count: u64,
    /// As in `requests were refused`.
    pub verbs: [&'a str; 2],
    pub who: &'a [Refused],
    pub projected: Option<&'a Projection>,
}

/// Refuses traffic on which any policy would pass.
pub fn check_is_telling(timeline: &Sorted) -> Result<()> {
    if let Some(file) = timeline.log_of_refusals() {
        bail!("a check cannot go by {}", only_refusals(file));
    }
    ensure!(
        timeline.has_requests(),
        "a check cannot go by traffic with no request; without --log-all, serve --log records \
         only refusals"
    );
    Ok(())
}

impl Check<'_> {
    pub fn apply(&self, replayed: &Replayed, failures: &mut Failures) {
        let (flag, [are, refused], all) = (self.flag, self.verbs, replayed.counts.requests);
        let earlier = failures.0.len();
        let what = naming(&format!("requests {are} {refused}"), self.who);
        failures.at_most(flag, self.most, (self.count, all), &what);

        if let Some((most, projected)) = self.most.zip(self.projected)
            && failures.0.len() == earlier
            && most.is_passed_by_projected(projected.requests, projected.scaled_down, all)
        {
            let how = match replayed.seconds < Projection::LEAST_SECONDS {
                true => "as undecidable",
                false => "by projection",
            };
            let what = format!(
                "the traffic covers only {}, and at its pace {} would be {refused} in a whole period",
                spanned(replayed.seconds),
                counted(projected.requests, "request")
            );
            let what = naming(&what, &projected.most);
            (failures.0).push(format!(
                "{flag} {most} failed {how}: {what}; replay a whole period to be sure"
            ));
        }
    }
}

/// Such as `24 hours`, rounded.
fn spanned(seconds: u32) -> String {
    let units = [(86_400, "day"), (3600, "hour"), (60, "minute")];
    let unit = units.into_iter().find(|&(unit, _)| seconds >= 2 * unit);
    let (unit, noun) = unit.unwrap_or((1, "second"));
    counted(((seconds + unit / 2) / unit).into(), noun)
}

/// A build's log may show nothing but the error, so that names who was refused.
fn naming(what: &str, most: &[impl Display]) -> String {
    const NAMED: usize = 3;
    let named = most.iter().take(NAMED).map(|it| format!("; {it}"));
    let more = if most.len() > NAMED { "; …" } else { "" };
    format!("{what}{}{more}", String::from_iter(named))
}
