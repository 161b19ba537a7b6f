//! What `replay` and `simulate` share: the policy, and where results go.

use crate::{
    files::load_policy,
    replay::timeline::Sorted,
    replay::{self, Backend, Wanted, report},
    text::warn,
};
use anyhow::{Context, Result, ensure};
use ringlimit::Policy;
use std::{
    fs::File,
    io::{self, BufWriter, Write},
    path::{Path, PathBuf},
};

#[derive(clap::Args)]
pub struct RunArgs {
    /// The policy to start with [default: the built-in one]
    #[arg(long, value_name = "FILE")]
    policy: Option<PathBuf>,
    /// Print the summary as JSON
    #[arg(long)]
    json: bool,
    /// Write one JSON line per request record; with - they go to standard output in place of
    /// the summary
    #[arg(long, value_name = "FILE")]
    decisions: Option<PathBuf>,
    /// Write one self-contained HTML page with charts
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
}

impl RunArgs {
    pub fn policy(&self) -> Result<Policy> {
        load_policy(self.policy.as_deref())
    }

    /// Refuses, before any work, to write over an input or to write two things to one place.
    pub fn check_paths(&self, inputs: &[&PathBuf], trace: Option<&PathBuf>) -> Result<()> {
        let inputs = || inputs.iter().copied().chain(&self.policy);
        let from_stdin = inputs().filter(|path| is_standard(path)).count();
        ensure!(from_stdin <= 1, "standard input can be read only once");
        let mut taken: Vec<PathBuf> = inputs()
            .filter_map(|path| path.canonicalize().ok())
            .collect();
        for path in self.outputs().chain(trace) {
            let place =
                resolved(path).with_context(|| format!("cannot write {}", path.display()))?;
            let is_device = place.metadata().is_ok_and(|found| !found.is_file());
            ensure!(
                is_device || !taken.contains(&place),
                "cannot write {}: this run reads it, or writes something else there",
                path.display()
            );
            taken.push(place);
        }
        Ok(())
    }

    fn outputs(&self) -> impl Iterator<Item = &PathBuf> {
        self.decisions.iter().chain(&self.report)
    }

    /// Replays the timeline, and writes all that was asked for. `stdout_is_taken` leaves the
    /// summary out.
    pub fn run(
        &self,
        timeline: Sorted,
        policy: &Policy,
        backend: &mut dyn Backend,
        stdout_is_taken: bool,
    ) -> Result<()> {
        let summarize = !stdout_is_taken && !self.outputs().any(|path| is_standard(path));
        let mut decisions = self.decisions.as_deref().map(create).transpose()?;
        let wanted = Wanted {
            decisions: decisions.as_mut().map(|out| out as _),
            profile: self.report.is_some() || summarize && !self.json,
        };
        let replayed = replay::run(timeline, policy, backend, wanted)?;
        decisions.map(|mut out| out.flush()).transpose()?;
        replayed.warnings.iter().for_each(|warning| warn(warning));

        if let Some((path, profile)) = self.report.as_ref().zip(replayed.profile.as_ref()) {
            let page = report::page(&replayed, profile)?;
            let mut out = create(path)?;
            out.write_all(page.as_bytes())?;
            out.flush()?;
        }
        let out = &mut io::stdout().lock();
        match &replayed.profile {
            _ if !summarize => {}
            Some(profile) if !self.json => report::write_summary(out, &replayed, profile)?,
            _ => writeln!(out, "{}", serde_json::to_string(&replayed)?)?,
        }
        Ok(())
    }
}

pub fn is_standard(path: &Path) -> bool {
    path == Path::new("-")
}

/// One spelling for a file that need not exist yet. Its folder must.
fn resolved(path: &Path) -> io::Result<PathBuf> {
    if is_standard(path) {
        return Ok(path.into());
    }
    path.canonicalize().or_else(|_| {
        let path = std::path::absolute(path)?;
        let folder = path.parent().unwrap_or(&path).canonicalize()?;
        Ok(folder.join(path.file_name().unwrap_or_default()))
    })
}

/// Opens a file, or standard output for `-`.
pub fn create(path: &Path) -> Result<BufWriter<Box<dyn Write>>> {
    let out: Box<dyn Write> = if is_standard(path) {
        Box::new(io::stdout())
    } else {
        let file =
            File::create(path).with_context(|| format!("cannot write {}", path.display()))?;
        Box::new(Named(file, path.into()))
    };
    Ok(BufWriter::with_capacity(1 << 16, out))
}

/// A file whose errors say which it is.
struct Named(File, PathBuf);

impl Write for Named {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes).map_err(|error| {
            io::Error::new(
                error.kind(),
                format!("cannot write {}: {error}", self.1.display()),
            )
        })
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}
