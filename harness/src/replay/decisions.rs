//! The lines of `--decisions`.

use super::{player::Played, timeline::TimedRecord};
use anyhow::Result;
use ringlimit::HeaderValue;
use serde_json::json;
use std::io::Write;

pub(super) struct DecisionLines<'a> {
    out: &'a mut dyn Write,
    names_files: bool,
    headers: Vec<(&'static str, HeaderValue)>,
}

impl<'a> DecisionLines<'a> {
    pub(super) fn new(out: &'a mut dyn Write, names_files: bool) -> Self {
        DecisionLines {
            out,
            names_files,
            headers: Vec::new(),
        }
    }

    pub(super) fn write(&mut self, record: &TimedRecord<'_>, played: &Played<'_>) -> Result<()> {
        let out = &mut *self.out;
        out.write_all(b"{")?;
        if self.names_files {
            write!(out, "\"file\": {}, ", json!(record.file))?;
        }
        let (line, admitted, status) =
            (record.line, played.outcomes.admitted, played.last.status());
        write!(
            out,
            r#""line": {line}, "admitted": {admitted}, "status": {status}, "headers": {{"#
        )?;
        self.headers.clear();
        self.headers.extend(played.last.headers());
        // The reason for a refusal comes last, after the headers of named limits.
        (self.headers)
            .sort_by_key(|&(name, _)| matches!(name, "X-RateLimit-DeniedBy" | "Retry-After"));
        for (index, (name, value)) in self.headers.iter().enumerate() {
            let comma = if index == 0 { "" } else { ", " };
            match value {
                HeaderValue::List(list) => write!(out, r#"{comma}"{name}": {}"#, json!(list))?,
                // Names and numbers hold nothing that JSON would escape.
                _ => write!(out, r#"{comma}"{name}": "{value}""#)?,
            }
        }
        out.write_all(b"}")?;
        if played.last.would_deny().len() > 0 {
            let shadows = Vec::from_iter(played.last.would_deny()).join(r#"", ""#);
            write!(out, r#", "would_deny": ["{shadows}"]"#)?;
        }
        Ok(out.write_all(b"}\n")?)
    }
}
