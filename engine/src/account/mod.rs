//! Accounts: what they are entitled to, and their windows.

mod handle;
mod own;
mod registry;
mod status;
mod terms;
mod windows;

pub use handle::Account;
pub use registry::AccountRef;
pub(crate) use registry::Registry;
pub use status::{AccountStatus, AccountWindow};
#[cfg(feature = "redis")]
pub(crate) use terms::Reading;
