//! Books of tickets. Each is one string: a secret, and then a bit for each ticket, which is set
//! once it has been settled. The two expire together, so no ticket outlasts its bit.

use super::{
    RedisStore,
    script::{CLAIM, Call},
};
use crate::store::StoreError;
use std::time::Duration;
use tokio::task::JoinHandle;

const SECRET_BYTES: usize = 16;

/// What came of setting a ticket's bit.
pub(crate) enum TicketClaim {
    First,
    Repeated,
    NoBook,
}

impl RedisStore {
    pub(crate) async fn open_book(
        &self,
        book: u64,
        secret: &[u8; SECRET_BYTES],
        kept_for: Duration,
    ) -> Result<(), StoreError> {
        let key = self.0.names.tickets(book);
        let mut call = Call::plain("SET", &key);
        call.command.arg((&secret[..], "EX", kept_for.as_secs()));
        self.0.link.call(&call, self.0.deadline).await
    }

    /// Tells whether Redis still has it.
    pub(crate) async fn prolong_book(
        &self,
        book: u64,
        kept_for: Duration,
    ) -> Result<bool, StoreError> {
        let key = self.0.names.tickets(book);
        let mut call = Call::plain("EXPIRE", &key);
        call.command.arg(kept_for.as_secs());
        self.0.link.call(&call, self.0.deadline).await
    }

    pub(crate) async fn secret_of_book(
        &self,
        book: u64,
    ) -> Result<Option<[u8; SECRET_BYTES]>, StoreError> {
        let key = self.0.names.tickets(book);
        let mut call = Call::plain("GETRANGE", &key);
        call.command.arg((0, SECRET_BYTES - 1));
        let secret: Vec<u8> = self.0.link.call(&call, self.0.deadline).await?;
        Ok(secret.try_into().ok())
    }

    pub(crate) async fn claim_ticket(
        &self,
        (book, bit): (u64, u32),
    ) -> Result<TicketClaim, StoreError> {
        let key = self.0.names.tickets(book);
        let mut call = Call::script(&CLAIM, &[&key]);
        call.command.arg(8 * SECRET_BYTES as u64 + u64::from(bit));
        Ok(match self.0.link.call(&call, self.0.deadline).await? {
            0 => TicketClaim::First,
            1 => TicketClaim::Repeated,
            _ => TicketClaim::NoBook,
        })
    }

    /// Runs a settlement to its end though its caller leaves, and has [`flush`](Self::flush) wait
    /// for it.
    pub(crate) fn carry_on<T: Send + 'static>(
        &self,
        work: impl Future<Output = T> + Send + 'static,
    ) -> JoinHandle<T> {
        let under_way = self.0.settling.subscribe();
        (self.0.runtime).spawn(async move { (work.await, drop(under_way)).0 })
    }
}
