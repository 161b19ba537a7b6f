//! A fleet on a server of its own, and the ways in which its customers send.

use crate::nodes::{self, Customer, Kind, Limits, Node};
use anyhow::{Result, ensure};
use ringlimit_benches::redis_server::Redis;
use std::{
    sync::Arc,
    task::{Context, Poll, Waker},
    time::{Duration, Instant},
};
use tokio::task::JoinSet;

/// Half of the top tier's limit.
pub const A_SECOND: u32 = 20;
const IN_FLIGHT: usize = 128;

pub struct Fleet {
    pub nodes: Vec<Node>,
    customers: Vec<Customer>,
    pub server: Redis,
}

impl Fleet {
    /// Every node has met every customer.
    pub async fn start(kind: Kind, limits: Limits, accounts: u32) -> Result<Arc<Fleet>> {
        let (server, customers) = (
            Redis::single(),
            Vec::from_iter((0..accounts).map(Customer::new)),
        );
        let nodes = nodes::start(kind, &server.url(), limits, &customers).await?;
        for customer in &customers {
            for node in &nodes {
                ensure!(node.admits(customer).await?);
            }
        }
        Ok(Arc::new(Fleet {
            nodes,
            customers,
            server,
        }))
    }

    /// The customers take turns, and each one's requests go round the nodes.
    async fn request(&self, number: usize) -> Result<bool> {
        let (round, customer) = (number / self.customers.len(), number % self.customers.len());
        self.nodes[(round + customer) % self.nodes.len()]
            .admits(&self.customers[customer])
            .await
    }

    /// Sends at half the limit, whether or not earlier requests have been answered. Gives each
    /// request's time, and how many were decided without waiting for anything.
    pub async fn steady(self: &Arc<Self>, length: Duration) -> Result<(Vec<Duration>, usize)> {
        let rate = f64::from(A_SECOND) * self.customers.len() as f64;
        let (mut times, mut waiting, mut sent) = (Vec::new(), JoinSet::new(), 0);
        let started = Instant::now();
        while started.elapsed() < length {
            let due = (started.elapsed().as_secs_f64() * rate) as usize;
            // Past a second's backlog, the machine cannot offer this rate.
            for _ in 0..(due - sent)
                .min((rate as usize).saturating_sub(waiting.len()))
                .min(500)
            {
                let fleet = self.clone();
                let mut request = Box::pin(async move { fleet.request(sent).await });
                let began = Instant::now();
                match request
                    .as_mut()
                    .poll(&mut Context::from_waker(Waker::noop()))
                {
                    Poll::Ready(admitted) => times.push((began.elapsed(), admitted?, true)),
                    Poll::Pending => {
                        drop(waiting.spawn(async move { (request.await, began.elapsed()) }))
                    }
                }
                sent += 1;
            }
            tokio::time::sleep(Duration::from_micros(1)).await;
            while let Some(answered) = waiting.try_join_next() {
                let (admitted, time) = answered?;
                times.push((time, admitted?, false));
            }
        }
        for (admitted, time) in waiting.join_all().await {
            times.push((time, admitted?, false));
        }
        ensure!(
            times.iter().all(|it| it.1),
            "a client within its limit was refused"
        );
        let local = times.iter().filter(|it| it.2).count();
        Ok((times.into_iter().map(|it| it.0).collect(), local))
    }

    /// Sends as fast as it is answered, for so long or up to `most` requests for each customer.
    /// Gives how many were sent, and how many each customer had admitted.
    pub async fn flat_out(
        self: &Arc<Self>,
        length: Duration,
        most: usize,
    ) -> Result<(usize, Vec<u32>)> {
        let (started, mut callers) = (Instant::now(), JoinSet::new());
        for first in 0..IN_FLIGHT {
            let fleet = self.clone();
            callers.spawn(async move {
                let mut admitted = vec![0; fleet.customers.len()];
                let mut sent = 0;
                while started.elapsed() < length && sent * IN_FLIGHT / admitted.len() < most {
                    for _ in 0..8 {
                        let number = first + sent * IN_FLIGHT;
                        sent += 1;
                        admitted[number % fleet.customers.len()] +=
                            u32::from(fleet.request(number).await?);
                    }
                    // A node that never waits would keep its own batches from being sent.
                    tokio::task::yield_now().await;
                }
                anyhow::Ok((sent, admitted))
            });
        }
        let (mut all, mut sums) = (0, vec![0; self.customers.len()]);
        for caller in callers.join_all().await {
            let (sent, admitted) = caller?;
            all += sent;
            sums.iter_mut()
                .zip(admitted)
                .for_each(|(sum, count)| *sum += count);
        }
        Ok((all, sums))
    }
}
