//! The accounts file: an existing customer base, one row a key.

mod own_terms;

pub use crate::record::AccountRow;
pub use own_terms::parse_end;

use super::{
    cell,
    number::{Decimal, Notation},
    sheet::{Row, Sheet},
};
use crate::{
    files::{open, source_name},
    text::warn,
    text::{masked, quoted},
};
use anyhow::{Context, Result, bail, ensure};
use own_terms::OwnTerms;
use ringlimit::{MAX_LIMIT, Money, Plan};
use std::{collections::HashMap, io::Read, path::Path};

const COLUMNS: [&str; 5] = ["account", "key", "spend", "rpm", "plan"];
const TOTALS: [&str; 5] = ["total", "totals", "subtotal", "grand total", "sum"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AccountsFile {
    pub rows: Vec<AccountRow>,
    /// What may be a slip.
    pub warnings: Vec<String>,
}

/// Reads a file, and warns of what may be a slip. An error names the file and the line.
pub fn load(path: &Path) -> Result<Vec<AccountRow>> {
    let name = source_name(path);
    let file = read(open(path)?).context(name.clone())?;
    for warning in file.warnings {
        warn(&format!("{name}: {warning}"));
    }
    Ok(file.rows)
}

/// A total's row has no key, or a count of keys in its place.
fn is_footer(account: &str, key: Option<&str>) -> bool {
    let word = account.trim_matches(|c: char| !c.is_alphanumeric());
    let is_total = TOTALS.iter().any(|total| total.eq_ignore_ascii_case(word));
    let has_key = key.is_some_and(|key| key.len() > 9 || Decimal::parse(key).is_none());
    !has_key && (is_total || word.is_empty())
}

/// The header of a second file whose columns or separator differ from the first one's.
fn is_other_header(row: &Row) -> bool {
    let names = row.names();
    let words = || {
        names
            .iter()
            .flat_map(|name| name.split([',', ';', '\t', '|']))
    };
    let has = |column: &str| {
        words().any(|word| word.trim_matches([' ', '"']).eq_ignore_ascii_case(column))
    };
    has("account") && (COLUMNS[1..].iter().any(|column| has(column)) || words().count() == 1)
}

fn differing_in_case(rows: &[AccountRow]) -> Option<(&AccountRow, &AccountRow)> {
    let mut seen = HashMap::new();
    rows.iter().find_map(|row| {
        let first = *seen.entry(row.account.to_lowercase()).or_insert(row);
        (first.account != row.account).then_some((first, row))
    })
}

/// Reads CSV or TSV. Rows that contradict each other are an error.
pub fn read(text: impl Read) -> Result<AccountsFile> {
    let known = |header: &[String]| {
        let has = |name: &&str| {
            header
                .iter()
                .any(|column| column.eq_ignore_ascii_case(name))
        };
        if has(&"account") {
            COLUMNS.into_iter().filter(has).count()
        } else {
            0
        }
    };
    let sheet =
        Sheet::open(text, known)?.context("line 1: no header row has the column account")?;
    let mut positions = [None; 5];
    let (mut ignored_columns, mut own_terms) = (Vec::new(), OwnTerms::default());
    let in_header = || format!("line {}", sheet.header_line);
    for (at, column) in sheet.header.iter().enumerate() {
        match COLUMNS
            .iter()
            .position(|name| name.eq_ignore_ascii_case(column))
        {
            Some(known) => ensure!(
                positions[known].replace(at).is_none(),
                "line {}: the column {} is there twice",
                sheet.header_line,
                COLUMNS[known]
            ),
            None if column.is_empty() => {}
            None if own_terms.add_column(at, column).with_context(in_header)? => {}
            None => ignored_columns.push(quoted(column)),
        }
    }
    own_terms.check_columns().with_context(in_header)?;

    let notation = sheet.notation;
    let (mut rows, mut first_footer, mut first_odd_plan) = (Vec::new(), None, None);
    let (mut owners, mut spends, mut overrides, mut plans) = (
        Said::default(),
        Said::default(),
        Said::default(),
        Said::default(),
    );
    sheet.for_each(|line, row| {
        ensure!(
            !is_other_header(row),
            "it is a second header, with other columns than the first; give joined files the same columns"
        );
        let [account, key, spend, rpm, plan] = positions.map(|column| row.cell(column));
        let (account, key) = (account?, key?.and_then(cell::key));
        if let Some(word) = account.filter(|account| is_footer(account, key)) {
            first_footer.get_or_insert_with(|| format!(
                "line {line}: {} looks like a total or a divider, so such rows are passed over",
                quoted(word)
            ));
            return Ok(());
        }
        let account = account.and_then(cell::present).context("the account is missing")?;
        cell::check_intact("account", account)?;
        cell::check_storable("account", account)?;
        let mut new = AccountRow {
            line,
            account: account.into(),
            key: None,
            spend: None,
            rpm: None,
            rpm_until: None,
            plan: None,
            limits: Vec::new(),
            billing_day: None,
        };
        let differs = |what| format!("the {what} of the account {} differs from", quoted(account));
        if let Some(key) = key {
            cell::check_intact("key", key)?;
            cell::check_storable("key", key)?;
            let fault = || format!("the key {} belongs to another account on", masked(key));
            new.key = owners
                .first(key, account.to_owned(), line, fault)?
                .map(|_| key.into());
        }
        if let Some(spend) = spend?.and_then(cell::present) {
            new.spend =
                spends.first(account, money(spend, notation)?, line, || differs("spend"))?;
        }
        if let Some((rpm, until)) = own_terms.with_end_of_rpm(row, rpm?)? {
            let rpm = notation.whole("rpm", rpm, 0..=MAX_LIMIT.into())? as u32;
            let first = overrides.first(account, (rpm, until), line, || differs("rpm"))?;
            (new.rpm, new.rpm_until) = first.map_or((None, None), |(rpm, until)| (Some(rpm), until));
        }
        own_terms.read(row, notation, &mut new)?;
        match plan?.and_then(cell::present).map(str::to_ascii_lowercase) {
            Some(plan) if Plan::is_name(&plan) => {
                new.plan = plans.first(account, plan, line, || differs("plan"))?;
            }
            Some(plan) => {
                first_odd_plan.get_or_insert_with(|| format!(
                    "line {line}: {} is no plan's name (1 to 64 of a-z, 0-9, _ and -), so such \
                     accounts get no plan",
                    quoted(&plan)
                ));
            }
            None => {}
        }
        rows.push(new);
        Ok(())
    })?;

    cell::check_look_alikes(rows.iter().map(|row| (row.line, row.account.as_str())))?;

    let ignored = (!ignored_columns.is_empty()).then(|| {
        format!(
            "only the columns account, key, spend, rpm, rpm_until, plan, billing_day, limit:NAME \
             and until:NAME are read, and not {}",
            ignored_columns.join(", ")
        )
    });
    let in_two_cases = differing_in_case(&rows).map(|(first, second)| {
        format!(
            "line {}: {} is another account than {} on line {}, because letter case counts",
            second.line,
            quoted(&second.account),
            quoted(&first.account),
            first.line
        )
    });
    let empty = (rows.is_empty()).then(|| "it has no account below its header".into());
    let warnings = [empty, ignored, in_two_cases, first_footer, first_odd_plan];
    Ok(AccountsFile {
        rows,
        warnings: warnings.into_iter().flatten().collect(),
    })
}

fn money(cell: &str, notation: Notation) -> Result<Money> {
    let plain = notation.plain_amount(cell.trim_matches('$').trim())?;
    let fault = |cause| format!("spend is {}, which {cause}", quoted(cell));
    let number = Decimal::parse(&plain).with_context(|| fault("is no amount such as 1250.50"))?;
    ensure!(!number.is_negative(), fault("is negative"));
    let amount = |units: u128| Money::from_units(units.try_into().ok()?);
    number
        .scaled(8)
        .and_then(amount)
        .with_context(|| fault("is too large"))?;
    number
        .exactly_scaled(8)
        .and_then(amount)
        .with_context(|| fault("has more than 8 decimals"))
}

/// What earlier rows said of each name, and on which line.
#[derive(Default)]
struct Said<T>(HashMap<String, (T, u32)>);

impl<T: Clone + Eq> Said<T> {
    /// The value, if it is said for the first time.
    fn first(
        &mut self,
        name: &str,
        value: T,
        line: u32,
        fault: impl Fn() -> String,
    ) -> Result<Option<T>> {
        match self.0.get(name) {
            Some((earlier, _)) if *earlier == value => Ok(None),
            Some((_, earlier_line)) => bail!("{} line {earlier_line}", fault()),
            None => {
                self.0.insert(name.into(), (value.clone(), line));
                Ok(Some(value))
            }
        }
    }
}
