//! The manual's commands print what it shows.

use crate::Folder;
use std::{fs, path::Path};

#[test]
fn the_walks_in_the_manual_run() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let mut folder = Folder::new();
    for sample in fs::read_dir(root.join("samples"))
        .unwrap()
        .map(Result::unwrap)
    {
        folder = folder.with(
            sample.file_name().to_str().unwrap(),
            fs::read(sample.path()).unwrap(),
        );
    }
    let page = fs::read_to_string(root.join("../docs/harness.md")).unwrap();
    let blocks = page.split("```console\n").skip(1);
    let walks = blocks.flat_map(|block| block.split("```").next().unwrap().split("$ ").skip(1));
    let mut commands = 0;
    for walk in walks {
        let (command, shown) = walk.split_once('\n').unwrap();
        let printed = match command.split_once(' ').unwrap() {
            ("cat", file) => folder.read(file),
            ("ringlimit", words) => folder.run(words).output().into(),
            _ => panic!("{command} is not known to this test"),
        };
        assert_eq!(printed, shown, "{command}");
        commands += 1;
    }
    assert!(commands >= 6);
}
