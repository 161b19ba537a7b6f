//! The manual's commands do what it says.

use crate::Folder;
use std::{collections::BTreeSet, fs, path::Path};

fn page() -> String {
    fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("../docs/harness.md")).unwrap()
}

fn blocks(language: &str) -> Vec<String> {
    let (page, start) = (page(), format!("```{language}\n"));
    let blocks = page.split(&start).skip(1);
    blocks
        .map(|block| block.split("```").next().unwrap().into())
        .collect()
}

fn samples() -> Folder {
    let samples = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("samples"));
    samples
        .unwrap()
        .map(Result::unwrap)
        .fold(Folder::new(), |folder, sample| {
            folder.with(
                sample.file_name().to_str().unwrap(),
                fs::read(sample.path()).unwrap(),
            )
        })
}

#[test]
fn the_examples_print_what_the_manual_shows() {
    let (folder, mut commands) = (samples(), 0);
    for walk in blocks("console")
        .iter()
        .flat_map(|block| block.split("$ ").skip(1))
    {
        let (command, shown) = walk.split_once('\n').unwrap();
        assert_eq!(folder.shell(command).output(), shown, "{command}");
        commands += 1;
    }
    assert!(commands >= 5);
    assert_eq!(
        folder
            .shell(&blocks("sh")[1])
            .output()
            .matches("Admitted")
            .count(),
        2
    );
}

#[test]
fn the_ci_recipe_passes_a_harmless_change_and_fails_one_that_refuses_a_customer() {
    let with_quota = |quota| {
        let folder = samples();
        let deployed = folder.read("policy.toml");
        let folder = folder.with("policy.toml", deployed.replace("1000", quota));
        let git = r#"git() { [ "$*" = "show origin/main:policy.toml" ] && cat on-main; }"#;
        folder
            .with("on-main", deployed)
            .shell(&format!("{git}\n{}", blocks("sh")[0]))
    };
    assert!(
        with_quota("2000")
            .output()
            .contains("nobody fares differently")
    );
    with_quota("300").assert_failed(&[&blocks("text")[0], "account acme", "the daily limit"]);
    with_quota("500").assert_failed(&["failed as undecidable", "acme"]);
}

fn flags(text: &str) -> BTreeSet<String> {
    let words = text.split(|letter: char| letter != '-' && !letter.is_ascii_alphanumeric());
    let flags = words.filter(|word| word.starts_with("--") && !word.ends_with('-'));
    flags
        .filter(|&flag| !["--help", "--log", "--log-all"].contains(&flag))
        .map(String::from)
        .collect()
}

#[test]
#[cfg(feature = "server")]
fn the_manual_names_every_flag_and_format_and_no_other() {
    let help = ["replay", "simulate", "load"]
        .map(|command| Folder::new().run(&format!("{command} --help")).stdout);
    assert_eq!(flags(&page()), flags(&help.concat()));
    let lines = help.iter().flat_map(|help| help.lines());
    let values = lines.filter_map(|line| line.trim().strip_prefix("- ")?.split_once(':'));
    let missing: Vec<_> = values
        .filter(|(value, _)| !page().contains(&format!("| `{value}`")))
        .collect();
    assert_eq!(missing, []);
}
