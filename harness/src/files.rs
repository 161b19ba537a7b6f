//! From a path to text.

use anyhow::{Context, Result};
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;
use ringlimit::Policy;
use std::{
    fs::File,
    io::{self, BufRead, BufReader, Read},
    path::Path,
};

/// Above the most that a policy may hold, so that the engine names its own limit.
const MAX_POLICY_BYTES: u64 = 2 << 20;

/// What messages call this path.
pub fn source_name(path: &Path) -> String {
    if path == Path::new("-") {
        "standard input".into()
    } else {
        path.display().to_string()
    }
}

/// Opens a file, or standard input for `-`, unpacking `.gz` and following a byte order mark.
pub fn open(path: &Path) -> Result<impl BufRead + use<>> {
    let mut bytes: Box<dyn Read> = if path == Path::new("-") {
        Box::new(io::stdin())
    } else {
        Box::new(File::open(path).with_context(|| format!("cannot open {}", path.display()))?)
    };
    if is_packed(path) {
        bytes = Box::new(MultiGzDecoder::new(bytes));
    }
    let text = DecodeReaderBytesBuilder::new()
        .utf8_passthru(true)
        .strip_bom(true)
        .build(bytes);
    Ok(BufReader::with_capacity(1 << 16, text))
}

pub fn is_packed(path: &Path) -> bool {
    path.extension()
        .is_some_and(|extension| extension.eq_ignore_ascii_case("gz"))
}

/// The policy in a file, or the built-in one. An error names the file, the line and the cause.
pub fn load_policy(path: Option<&Path>) -> Result<Policy> {
    let Some(path) = path else {
        return Ok(Policy::default());
    };
    let name = || source_name(path);
    let text = io::read_to_string(open(path)?.take(MAX_POLICY_BYTES)).with_context(name)?;
    Policy::from_toml(&text).with_context(name)
}
