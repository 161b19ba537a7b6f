//! The inside of the `ringlimit` command.
//!
//! This is no public API. It exists for the project's own tests, benchmarks and fuzzers, and may
//! change in any release. To embed the limiter, depend on the `ringlimit` crate.

#![forbid(unsafe_code)]

#[doc(hidden)]
pub mod cli;
#[cfg(feature = "envoy")]
#[doc(hidden)]
pub mod envoy;
mod files;
mod gate;
#[doc(hidden)]
pub mod generate;
#[cfg(feature = "server")]
mod load;
#[cfg(feature = "server")]
mod net;
#[doc(hidden)]
pub mod record;
#[doc(hidden)]
pub mod replay;
#[cfg(feature = "server")]
mod serve;
#[doc(hidden)]
pub mod text;

/// Runs the examples of the manual.
#[cfg(all(doctest, feature = "server"))]
mod manual {
    macro_rules! pages {
        ($($name:ident: $path:literal,)*) => {$(
            #[doc = include_str!(concat!("../../", $path))]
            mod $name {}
        )*};
    }

    pages! {
        readme: "README.md",
        choosing: "docs/choosing.md",
        embedding: "docs/embedding.md",
        fleet: "docs/fleet.md",
        http: "docs/http.md",
        keyed: "docs/keyed.md",
        kinds: "docs/kinds.md",
        policy: "docs/policy.md",
        quotas: "docs/quotas.md",
        middleware: "docs/middleware.md",
        pacing: "docs/pacing.md",
        stores: "docs/stores.md",
        tokens: "docs/tokens.md",
    }
}

/// Runs the examples of the manual of release 0.2.0, which `.ci/run released_manual` unpacks.
#[cfg(all(doctest, ringlimit_released_manual))]
#[doc = include_str!("../../target/released/manual.md")]
mod released_manual {}
