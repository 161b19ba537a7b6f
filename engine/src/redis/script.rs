//! The Lua scripts, and a command with what it takes to route it.

use redis::Cmd;
use std::sync::LazyLock;

pub(super) struct Script {
    pub(super) text: &'static str,
    hash: String,
}

/// Joins files. Each of the `kinds` is a block, so that its names are its own.
macro_rules! script {
    ($($part:literal),+ $(; kinds $($kind:literal),+; $($last:literal),+)?) => {
        LazyLock::new(|| {
            Script::new(concat!(
                $(include_str!(concat!("lua/", $part, ".lua")),)+
                $(
                    $("do\n", include_str!(concat!("lua/", $kind, ".lua")), "end\n",)+
                    $(include_str!(concat!("lua/", $last, ".lua")),)+
                )?
            ))
        })
    };
}

/// A script that can charge and adjust every kind of limit.
macro_rules! counting_script {
    ($($last:literal),+) => {
        script!("halves", "time", "charge"; kinds "rolling", "bucket", "calendar", "in_flight"; $($last),+)
    };
}

impl Script {
    fn new(text: &'static str) -> Script {
        let hash = redis::Script::new(text).get_hash().to_owned();
        Script { text, hash }
    }
}

pub(super) static DECIDE: LazyLock<Script> = counting_script!("decide");
pub(super) static ADJUST: LazyLock<Script> = counting_script!("adjust");
pub(super) static KEYED: LazyLock<Script> = counting_script!("keyed");
pub(super) static PLACES: LazyLock<Script> =
    script!("halves", "time", "charge", "in_flight", "places");
pub(super) static CHANGES: LazyLock<Script> = script!("halves", "time", "changes");
#[cfg(feature = "tower")]
pub(super) static CLAIM: LazyLock<Script> = script!("claim");
pub(super) static RECORD: LazyLock<Script> = script!("halves", "ledger", "record");
pub(super) static STEPS: LazyLock<Script> = script!("ledger", "steps");
pub(super) static INDEX: LazyLock<Script> = script!("index");
pub(super) static JOIN: LazyLock<Script> = script!("join");
pub(super) static CENSUS: LazyLock<Script> = script!("census");
pub(super) static PROBE: LazyLock<Script> = script!("probe");

pub(super) struct Call<'a> {
    /// Any of the command's keys, which all have one slot.
    pub(super) key: &'a str,
    pub(super) command: Cmd,
    /// To load, if the server does not have it.
    pub(super) script: Option<&'static Script>,
}

impl<'a> Call<'a> {
    pub(super) fn plain(name: &str, key: &'a str) -> Call<'a> {
        let mut command = redis::cmd(name);
        command.arg(key);
        Call {
            key,
            command,
            script: None,
        }
    }

    pub(super) fn script(script: &'static Script, keys: &[&'a str]) -> Call<'a> {
        let mut command = Cmd::with_capacity(12, 512);
        command.arg("EVALSHA").arg(&script.hash);
        command.arg(keys.len()).arg(keys);
        Call {
            key: keys.first().unwrap_or(&""),
            command,
            script: Some(script),
        }
    }
}
