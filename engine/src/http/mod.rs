//! A [tower](https://docs.rs/tower) layer for axum, hyper and tonic. Start at [`RateLimitLayer`].
//!
//! | Feature | Adds |
//! |---|---|
//! | `tower` | this module; the peer is a `SocketAddr` among the request's extensions |
//! | `axum` | `tower`, and finds the peer in axum's `ConnectInfo` |
//! | `tonic` | `tower`, and finds the peer in tonic's `TcpConnectInfo` |

mod admission;
mod body;
mod caller;
mod counters;
mod decide;
mod forwarded;
mod layer;
mod open;
mod params;
mod peer;
mod plain;
#[cfg(feature = "redis")]
mod redis;
mod refusal;
mod reply;
mod service;
mod syntax;
mod windows;

pub use admission::Admission;
pub use body::Body;
pub use caller::{Call, Caller};
pub use counters::Counters;
pub use layer::RateLimitLayer;
pub use refusal::Refusal;
pub use service::{RateLimit, ResponseFuture};
pub use windows::Windows;

type BoxFuture<'a, T> = std::pin::Pin<Box<dyn Future<Output = T> + Send + 'a>>;
