//! From a path to text.

use crate::text::{as_seen, oddity_in};
use anyhow::{Context, Result, anyhow};
use encoding_rs_io::DecodeReaderBytesBuilder;
use ringlimit::Policy;
use ruzstd::decoding::{
    BlockDecodingStrategy, FrameDecoder,
    errors::{FrameDecoderError, ReadFrameHeaderError},
};
use std::{
    fs::File,
    io::{self, BufRead, BufReader, Read},
    path::Path,
};

/// Above the most that a policy may hold, so that the engine names its own limit.
const MAX_POLICY_BYTES: u64 = 2 << 20;
const PACKED: [&str; 4] = ["gz", "zst", "bz2", "xz"];

/// What messages call this path.
pub fn source_name(path: &Path) -> String {
    if path == Path::new("-") {
        "standard input".into()
    } else {
        path.display().to_string()
    }
}

/// Opens a file, or standard input for `-`. It is unpacked as its extension says, and a byte
/// order mark is followed.
pub fn open(path: &Path) -> Result<impl BufRead + use<>> {
    let cannot_open = || format!("cannot open {}", path.display());
    let bytes: Box<dyn Read> = if path == Path::new("-") {
        Box::new(io::stdin())
    } else {
        let mut file = BufReader::new(File::open(path).with_context(cannot_open)?);
        let is_empty = file.fill_buf().with_context(cannot_open)?.is_empty();
        match extension(path).as_str() {
            _ if is_empty => Box::new(file),
            "gz" => Box::new(flate2::bufread::MultiGzDecoder::new(file)),
            "zst" => Box::new(ZstdFrames(file, FrameDecoder::new())),
            "bz2" => Box::new(bzip2::bufread::MultiBzDecoder::new(file)),
            "xz" => Box::new(lzma_rust2::XzReader::new(file, true)),
            _ => Box::new(file),
        }
    };
    let text = DecodeReaderBytesBuilder::new()
        .utf8_passthru(true)
        .strip_bom(true)
        .build(bytes);
    Ok(BufReader::with_capacity(1 << 16, text))
}

/// The library's reader ends after one frame, and a file may hold several.
struct ZstdFrames(BufReader<File>, FrameDecoder);

impl Read for ZstdFrames {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let ZstdFrames(file, frame) = self;
        while frame.can_collect() == 0 {
            let step = if !frame.is_finished() {
                let one_block = BlockDecodingStrategy::UptoBlocks(1);
                frame.decode_blocks(&mut *file, one_block).map(drop)
            } else if (frame.get_checksum_from_data())
                .is_some_and(|sum| Some(sum) != frame.get_calculated_checksum())
            {
                return Err(io::Error::other("the zstd checksum does not match"));
            } else if file.fill_buf()?.is_empty() {
                return Ok(0);
            } else {
                frame.reset(&mut *file)
            };
            match step {
                Err(FrameDecoderError::ReadFrameHeaderError(ReadFrameHeaderError::SkipFrame {
                    length,
                    ..
                })) => file.seek_relative(length.into())?,
                step => step.map_err(io::Error::other)?,
            }
        }
        frame.read(buffer)
    }
}

fn extension(path: &Path) -> String {
    let extension = path.extension().unwrap_or_default();
    extension.to_string_lossy().to_ascii_lowercase()
}

/// The extension that a file has once it is unpacked, in lower case.
pub fn unpacked_extension(path: &Path) -> String {
    match path.file_stem() {
        Some(stem) if PACKED.contains(&extension(path).as_str()) => extension(Path::new(stem)),
        _ => extension(path),
    }
}

/// The policy in a file, or the built-in one. An error names the file, the line and the cause.
pub fn load_policy(path: Option<&Path>) -> Result<Policy> {
    Ok(load_policy_and_text(path)?.0)
}

/// As [`load_policy`], with the text that it was read from.
pub fn load_policy_and_text(path: Option<&Path>) -> Result<(Policy, String)> {
    let Some(path) = path else {
        return Ok(Default::default());
    };
    let name = || source_name(path);
    let text = io::read_to_string(open(path)?.take(MAX_POLICY_BYTES)).with_context(name)?;
    Ok((parse_policy(&text).with_context(name)?, text))
}

/// Text that was pasted from a page may not be what it looks like, and the parser's own message
/// then misleads.
pub fn parse_policy(text: &str) -> Result<Policy> {
    let line_of = |error: &ringlimit::Error| {
        let message = error.to_string();
        let (number, _) = message.strip_prefix("line ")?.split_once(':')?;
        number.parse::<usize>().ok()
    };
    Policy::from_toml(text).map_err(|error| {
        let true_cause = || {
            let (number, mut lines) = (line_of(&error)?, Vec::from_iter(text.lines()));
            let line = *lines.get(number.checked_sub(1)?)?;
            if line.starts_with("```") {
                return Some(anyhow!("line {number}: it is a Markdown fence; remove it"));
            }
            let plain = as_seen(line);
            lines[number - 1] = &plain;
            let still = Policy::from_toml(&lines.join("\n")).err();
            let oddity = oddity_in(line.trim_ascii())?;
            (still.is_none_or(|it| line_of(&it) != Some(number)))
                .then(|| anyhow!("line {number}: it holds {oddity}; type that part anew"))
        };
        true_cause().unwrap_or_else(|| error.into())
    })
}
