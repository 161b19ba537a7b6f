//! `ringlimit serve`: the tower layer in a ready server.

mod admin;
mod answer;
mod args;
mod flow;
mod front;
mod hop;
mod listen;
mod log;
mod metrics;
mod proxy;
mod signals;
mod socket;
mod stall;
mod store;

pub use args::Args;

use crate::files::load_policy;
use anyhow::{Context, Result};
use front::Front;
use listen::Listener;
use metrics::Metrics;
use proxy::Proxy;
use signals::{Signal, Signals};
use std::{
    io::{self, Write},
    sync::Arc,
};
use store::Store;
use tokio::sync::watch;

impl Args {
    pub fn run(self) -> Result<()> {
        tokio::runtime::Runtime::new()?.block_on(serve(self))?;
        Ok(())
    }
}

async fn serve(args: Args) -> Result<()> {
    let mut signals = Signals::new()?;
    let policy = load_policy(args.policy.as_deref())?;
    let proxy = (args.upstream.as_ref()).map(|url| Proxy::new(url, args.timeout));
    let proxy = proxy.transpose()?;
    let clients = Listener::bind("--listen", &args.listen, args.timeout).await?;
    let operators = Listener::bind("--admin", &args.admin, args.timeout).await?;
    let store = Store::open(&args, policy).await?;

    let layer = args.configure(store.layer());
    let metrics = Arc::new(Metrics::new(layer.clone(), args.shadow));
    let front = Front::new(&args, proxy, metrics.clone()).behind(&layer);
    let admin = admin::routes(&args, store.clone(), metrics.clone());
    if args.shadow {
        log::warn("in shadow mode every request is passed on, those with unknown keys too");
    }
    // Nobody may be reading, and that is no reason to stop.
    let _ = writeln!(
        io::stdout(),
        "listening on http://{}\nadmin on http://{}",
        clients.address()?,
        operators.address()?
    );

    let (stop, stopping) = watch::channel(());
    tokio::spawn(clients.serve(front, stopping.clone()));
    tokio::spawn(operators.serve(admin, stopping));
    while signals.next().await == Signal::Reload {
        reload(&args, &store, &metrics);
    }
    log::note("stopping once running requests have finished");
    stop.send_replace(());
    let stop_again = async { while signals.next().await == Signal::Reload {} };
    tokio::select! {
        () = stop.closed() => {}
        () = stop_again => {}
        () = tokio::time::sleep(args.timeout) => log::warn("some requests were cut off"),
    }
    Ok(())
}

fn reload(args: &Args, store: &Store, metrics: &Metrics) {
    let Some(path) = args.policy.as_deref() else {
        return log::warn("there is no --policy to read again");
    };
    let swapped = load_policy(Some(path)).and_then(|policy| {
        let swapped = store.set_policy(policy);
        swapped.with_context(|| path.display().to_string())
    });
    match swapped {
        Ok(()) => {
            metrics.reloads.count();
            log::note(&format!("the policy in {} is in force", path.display()));
        }
        Err(error) => {
            metrics.failed_reloads.count();
            log::warn(&format!("the old policy stays: {error:#}"));
        }
    }
}
