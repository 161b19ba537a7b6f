//! Accounts: what they are entitled to, and their windows.

mod handle;
mod registry;
mod status;
mod terms;

pub use handle::Account;
pub use registry::AccountRef;
pub(crate) use registry::Registry;
pub use status::{AccountStatus, AccountWindow};
