//! Limits that only report.

use crate::{
    kinds::only,
    rig::{Rig, answer, limit},
};
use ringlimit::{Limit, Report, Request, Resets};

fn noted(report: &Report) -> Vec<&'static str> {
    report.would_deny().collect()
}

#[test]
fn a_shadow_of_any_kind_refuses_nothing_and_is_in_no_header() {
    let kinds = [
        limit("trial", 1, 60),
        limit("trial", 1, 60).burst(1),
        Limit::calendar("trial", 1, Resets::Day),
        Limit::in_flight("trial", 1),
    ];
    for trial in kinds {
        let rig = Rig::new(only([trial.by(["account"]).shadow(true).headers(true)]));
        let reports = [(); 2].map(|()| rig.decide(Request::new()));
        assert_eq!(reports.each_ref().map(answer), ["200", "200"]);
        assert_eq!(reports.each_ref().map(noted), [vec![], vec!["trial"]]);
        assert_eq!(rig.acme.limit_usage("trial").unwrap().used(), 1);
    }
}

#[test]
fn it_is_charged_and_settled_only_for_an_admitted_request_that_fits() {
    let trial = limit("trial", 10, 60).by(["account"]).counts("tokens");
    let rig = Rig::new(only([trial.clone().shadow(true), limit("few", 2, 60)]));
    let ask = |tokens| rig.decide(Request::new().amounts(&[("tokens", tokens)]));
    let [mut fitting, mut large, refused] = [6, 6, 99].map(ask);
    assert!(large.take_reservation().is_none() && noted(&refused).is_empty());
    assert!(!ask(1).is_admitted());
    drop(fitting.take_reservation().unwrap().settle(&[("tokens", 3)]));
    rig.swap(only([trial]));
    assert_eq!(
        [8, 7].map(|tokens| ask(tokens).is_admitted()),
        [false, true]
    );
}
