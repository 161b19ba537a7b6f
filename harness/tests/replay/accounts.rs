use crate::Folder;
use ringlimit_harness::replay::input::accounts;

const KEY: &str = "sk-live-0123456789abcdef";

fn with_accounts(accounts: &str) -> crate::Ran {
    let traffic = "t,key,account\n0,k1,\n0,k2,\n0,k3,\n0,k4,\n0,,keyless\n";
    let folder = Folder::new().with("t.csv", traffic).with("a.csv", accounts);
    folder.run("replay t.csv --accounts a.csv --decisions -")
}

#[test]
fn keys_spend_and_overrides_hold_from_the_start() {
    // Spend that each of an account's rows repeats counts once.
    let file =
        "Account,Key,Spend,RPM,Note\na,k1,30,,x\na,k2,30.00,\nb,k3,,5\nb,k3\nkeyless,,2500,\n";
    let ran = with_accounts(file);
    assert_eq!(ran.remaining(), "299 298 4 - 2399");
    ran.assert_warns("and not \"Note\"");
}

#[test]
fn names_that_differ_in_case_are_two_accounts_and_draw_a_warning() {
    let ran = with_accounts("account,key\nacme,k1\nAcme,k2");
    assert_eq!(ran.remaining(), "119 119 - - 119");
    ran.assert_warns("line 3: \"Acme\" is another account");
}

#[test]
fn a_row_that_looks_like_a_total_or_a_divider_draws_a_warning() {
    let with_row = |row| with_accounts(&format!("account,key,spend\nacme,k1,5\n{row}"));
    for row in ["Total,,5", "GRAND TOTAL:,,5", "```", "-----,,"] {
        with_row(row).assert_warns("looks like a total or a divider");
    }
    for row in ["Total,k2,5", "totality,,5"] {
        assert_eq!(with_row(row).stderr, "", "{row}");
    }
}

#[test]
fn amounts_are_read_as_spreadsheets_write_them() {
    let spellings = [
        (',', "1250.5"),
        (',', "\"$1,250.50\""),
        (',', "1250.5000000000"),
        (',', "1.2505E+03"),
        (';', "1250,5"),
        (';', "1.250,50"),
        (';', "1\u{a0}250,50 $"),
        ('\t', "1,250.50"),
    ];
    for (separator, spend) in spellings {
        let file = format!("account{separator}spend\na{separator}{spend}");
        let rows = accounts::read(file.as_bytes()).unwrap().rows;
        assert_eq!(rows[0].spend, "1250.5".parse().ok(), "{spend}");
    }
}

#[test]
fn a_bad_or_conflicting_row_is_named_and_its_key_is_not() {
    let cases = [
        (
            format!("b;{KEY};;"),
            "****cdef belongs to another account on line 2",
        ),
        (
            "a;k2;11;".into(),
            "spend of the account \"a\" differs from line 2",
        ),
        (
            "a;k2;;6".into(),
            "rpm of the account \"a\" differs from line 2",
        ),
        (";k2;;".into(), "account is missing"),
        ("b;;-1;".into(), "negative"),
        ("b;;0.000000001;".into(), "8 decimals"),
        ("b;;1e12;".into(), "too large"),
        ("b;;1.250;".into(), "thousands or decimals"),
        ("b;;12,34,5;".into(), "no amount"),
        (format!("b;;{KEY};"), "no amount"),
        ("b;;;10000001".into(), "rpm is"),
    ];
    for (row, cause) in cases {
        let ran = with_accounts(&format!("account;key;spend;rpm\na;{KEY};10;5\n{row}"));
        ran.assert_refused(&["a.csv: line 3", cause]);
        assert!(!ran.stderr.contains("sk-live"), "{ran:?}");
    }
    with_accounts("name,key\na,k1").assert_refused(&["a.csv", "column account"]);
    with_accounts("account,key,KEY\na,k1,k2").assert_refused(&["line 1", "twice"]);
}

fn rows(file: &str) -> Vec<(String, Option<String>)> {
    let rows = accounts::read(file.as_bytes()).unwrap().rows;
    rows.into_iter().map(|row| (row.account, row.key)).collect()
}

#[test]
fn a_header_alone_draws_a_warning() {
    with_accounts("account,key\n").assert_warns("a.csv: it has no account");
}

#[test]
fn a_word_for_nothing_is_no_key_and_a_rounded_one_is_refused() {
    for cell in ["NULL", "null", r"\N", "-", "n/a", "#N/A", "None"] {
        assert_eq!(
            rows(&format!("account,key\na,{cell}")),
            [("a".into(), None)],
            "{cell}"
        );
    }
    for cell in ["1.23457E+19", "\"1,23457E+19\"", "1e+20", "#REF!"] {
        with_accounts(&format!("account,key\na,{cell}"))
            .assert_refused(&["line 2", "export that column as text"]);
    }
    assert_eq!(rows("account,key\na,12e45")[0].1.as_deref(), Some("12e45"));
}

#[test]
fn a_second_header_and_a_total_are_never_accounts() {
    let clean = rows("account,key,spend\na,k1,1\nb,k2,2");
    for between in [
        "ACCOUNT,Key,Spend",
        "\u{feff}account,key,spend",
        "\u{feff}\"account\",\"key\",\"spend\"",
        "Total,,1",
        "Total,1,1",
    ] {
        assert_eq!(
            rows(&format!("account,key,spend\na,k1,1\n{between}\nb,k2,2")),
            clean,
            "{between}"
        );
    }
    for header in ["key,account,spend", "Account,Key", "account;key;spend"] {
        with_accounts(&format!("account,key,spend\na,k1,1\n{header}\nk2,b,2"))
            .assert_refused(&["line 3", "second header"]);
    }
}
