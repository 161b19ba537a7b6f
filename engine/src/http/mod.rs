//! A [tower](https://docs.rs/tower) layer for axum, hyper and tonic. Start at [`KeyedLayer`] for
//! a quota by address or key, and at [`RateLimitLayer`] for a policy.
//!
//! | Feature | Adds |
//! |---|---|
//! | `tower` | this module; the peer is a `SocketAddr` among the request's extensions |
//! | `axum` | `tower`, and finds the peer in axum's `ConnectInfo` |
//! | `tonic` | `tower`, and finds the peer in tonic's `TcpConnectInfo` |
//! | `actix` | `tower`, and the keyed layer for actix-web in the module `actix` |

#[cfg(feature = "actix")]
pub mod actix;
mod admission;
mod ask;
mod body;
mod budget;
mod call;
mod config;
mod counters;
mod decide;
mod ending;
mod event;
mod headers;
mod incoming;
mod keyed;
mod layer;
mod open;
mod outline;
mod params;
mod peer;
mod places;
mod refusal;
mod reply;
mod service;
mod settle;
mod status;
mod supply;
mod tickets;
mod usage;
mod windows;

pub use admission::Admission;
pub use ask::{Answer, Question};
pub use body::Body;
pub use call::Call;
pub use counters::{Counters, LimitCounters};
pub use event::Event;
pub use headers::header_names;
pub use keyed::{Keyed, KeyedFuture, KeyedLayer};
pub use layer::RateLimitLayer;
pub use refusal::Refusal;
pub use service::{RateLimit, ResponseFuture};
pub use status::status_json;
pub use tickets::{Settled, Tickets};
pub use windows::Windows;

type BoxFuture<'a, T> = std::pin::Pin<Box<dyn Future<Output = T> + Send + 'a>>;
