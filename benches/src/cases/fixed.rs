//! The cases of a run without a seed.

use super::{
    Call::{self, *},
    Case,
    Cost::{self, *},
    DAY, Features,
    Group::*,
    Key::{self, Integer, Ipv4, Ipv6, LongText, ShortText, Text},
    MINUTE, SECOND,
    Spread::{self, *},
    Verdict::{self, *},
};
use std::time::Duration;

const fn decide(routes: bool, plans: bool, settling: bool) -> Call {
    Decide(Features {
        routes,
        plans,
        settling,
    })
}

const PLAIN: Call = decide(false, false, false);
const ROUTES: Call = decide(true, false, false);
const PLANS: Call = decide(false, true, false);
const SETTLING: Call = decide(false, false, true);
const PAID_API: Call = decide(true, true, true);

#[rustfmt::skip]
type Row = (&'static str, Call, Key, usize, Spread, &'static [Duration], Cost, Verdict);

#[rustfmt::skip]
const ORIGINAL: &[Row] = &[
    ("flood",              CheckIp,          Ipv4,      1,         Even,   &[],                    One,      Refused),
    ("ips_10k",            CheckIp,          Ipv4,      10_000,    Even,   &[],                    One,      Admitted),
    ("ips_1m",             CheckIp,          Ipv4,      1_000_000, Even,   &[],                    One,      Admitted),
    ("visits",             CheckIp,          Ipv4,      180_000,   Visits, &[],                    One,      Admitted),
    ("text_keys",          Check,            Text,      10_000,    Even,   &[MINUTE],              One,      Admitted),
    ("three_layers",       CheckAccount,     Ipv4,      10_000,    Even,   &[],                    One,      Admitted),
    ("three_layers_by_id", CheckAccountById, Ipv4,      10_000,    Even,   &[],                    One,      Admitted),
];

#[rustfmt::skip]
const USES: &[Row] = &[
    ("no_key",             Check,            Key::None, 1,         Even,   &[SECOND],              One,      Admitted),
    ("integers_500k",      Check,            Integer,   500_000,   Skewed, &[SECOND],              One,      Admitted),
    ("refused_5k",         Check,            Integer,   5_000,     Skewed, &[MINUTE],              One,      Refused),
    ("two_quotas",         Check,            ShortText, 5_000,     Skewed, &[SECOND, MINUTE],      One,      Admitted),
    ("costs_500k",         CheckN,           Text,      500_000,   Skewed, &[MINUTE],              Hundreds, Admitted),
    ("ipv6_500k",          CheckIp,          Ipv6,      500_000,   Skewed, &[],                    One,      Admitted),
    ("decide",             PLAIN,            Ipv4,      5_000,     Skewed, &[],                    One,      Admitted),
    ("paid_api",           PAID_API,         Ipv4,      5_000,     Skewed, &[DAY],                 One,      Admitted),
];

#[rustfmt::skip]
const OTHERS: &[Row] = &[
    ("no_key_refused",     Check,            Key::None, 1,         Even,   &[SECOND],              One,      Refused),
    ("integers_100",       Check,            Integer,   100,       Even,   &[MINUTE],              One,      Admitted),
    ("daily_1m",           Check,            Integer,   1_000_000, Even,   &[DAY],                 One,      Admitted),
    ("keyed_ipv4",         Check,            Ipv4,      10_000,    Even,   &[SECOND],              One,      Admitted),
    ("long_text",          Check,            LongText,  10_000,    Skewed, &[DAY],                 One,      Admitted),
    ("three_quotas",       CheckN,           Integer,   10_000,    Even,   &[SECOND, MINUTE, DAY], Hundreds, Admitted),
    ("costs_refused",      CheckN,           ShortText, 100,       Skewed, &[DAY, SECOND],         Hundreds, Refused),
    ("reserve",            Reserve,          ShortText, 10_000,    Even,   &[MINUTE],              Hundreds, Admitted),
    ("ipv6_100",           CheckIp,          Ipv6,      100,       Even,   &[],                    One,      Admitted),
    ("ips_1m_refused",     CheckIp,          Ipv4,      1_000_000, Skewed, &[],                    One,      Refused),
    ("account_refused",    CheckAccount,     Ipv6,      100,       Even,   &[],                    One,      Refused),
    ("routes",             ROUTES,           Ipv4,      10_000,    Even,   &[],                    Hundreds, Admitted),
    ("plans",              PLANS,            Ipv6,      100,       Even,   &[DAY],                 One,      Admitted),
    ("named_limits",       PLAIN,            ShortText, 10_000,    Skewed, &[SECOND, DAY],         One,      Admitted),
    ("named_refused",      PLAIN,            LongText,  10_000,    Even,   &[MINUTE],              One,      Refused),
    ("settling",           SETTLING,         Ipv4,      10_000,    Even,   &[],                    One,      Admitted),
];

#[rustfmt::skip]
const BUCKETS: &[Row] = &[
    ("bucket_no_key",      Check,            Key::None, 1,         Even,   &[SECOND],              One,      Admitted),
    ("bucket_ipv4",        Check,            Ipv4,      10_000,    Even,   &[SECOND],              One,      Admitted),
    ("bucket_text",        Check,            Text,      10_000,    Even,   &[MINUTE],              One,      Admitted),
    ("bucket_refused",     Check,            Integer,   5_000,     Skewed, &[MINUTE],              One,      Refused),
    ("bucket_500k",        Check,            Integer,   500_000,   Skewed, &[SECOND],              One,      Admitted),
    ("bucket_costs",       CheckN,           ShortText, 100,       Skewed, &[DAY],                 Hundreds, Admitted),
];

#[rustfmt::skip]
const CALENDARS: &[Row] = &[
    ("calendar_long_text", Check,            LongText,  10_000,    Skewed, &[DAY],                 One,      Admitted),
];

#[rustfmt::skip]
const IN_FLIGHT: &[Row] = &[
    ("in_flight_ipv4",     Check,            Ipv4,      10_000,    Even,   &[SECOND],              One,      Admitted),
];

pub fn fixed() -> Vec<Case> {
    let mut cases = Vec::new();
    for (group, rows) in [
        (Original, ORIGINAL),
        (Use, USES),
        (Other, OTHERS),
        (Bucket, BUCKETS),
        (Calendar, CALENDARS),
        (InFlight, IN_FLIGHT),
    ] {
        for &(name, call, key, keys, spread, periods, cost, verdict) in rows {
            cases.push(Case {
                name: name.to_owned(),
                group,
                call,
                key,
                keys,
                spread,
                periods: periods.to_vec(),
                cost,
                verdict,
            });
        }
    }
    cases
}
