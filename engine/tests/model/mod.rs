//! A plain reference model of the limiter, and a driver that holds the engine to it.
//!
//! The model follows the documented rules and shares no code with the engine: a window is a list
//! of charges. The engine's tests, the harness's loom test and the fuzzers all include it.

#![allow(dead_code, reason = "each crate that includes this uses a part of it")]

mod engine;
mod limiter;
pub mod op;
pub mod quotas;
pub mod script;
pub mod window;

pub use engine::Engine;
pub use limiter::Model;

use op::{Caller, Op, Rules, Seen};

/// The seconds for which a charge counts. The model checker's build has a short window.
pub const WINDOW: u64 = if cfg!(ringlimit_loom) { 2 } else { 60 };

/// An engine and a model that have been through the same operations.
#[derive(Clone)]
pub struct Driver {
    pub engine: Engine,
    pub model: Model,
    ceiling: usize,
    applied: usize,
}

impl Driver {
    pub fn new(rules: &Rules, ceiling: usize) -> Driver {
        Driver {
            engine: Engine::new(rules, ceiling),
            model: Model::new(rules.clone(), WINDOW),
            ceiling,
            applied: 0,
        }
    }

    /// Applies the operation to both, and panics unless they agree on it and on every window
    /// that it names.
    pub fn apply(&mut self, op: &Op) -> Seen {
        self.applied += 1;
        let seen = self.compare(op);
        if let Op::Request(request) = op {
            if let Some(address) = request.address {
                self.compare(&Op::LookAtAddress(address));
            }
            if let Caller::Account(name) = &request.caller {
                self.compare(&Op::LookAtAccount(name.clone()));
            }
        }
        seen
    }

    /// The engine chooses which address it forgets, but it must be just one.
    fn follow_eviction(&mut self) {
        let (mut evicted, mut hidden) = (0, 0);
        for client in self.model.counting_clients() {
            match self.engine.limiter.address_usage(client) {
                Some(usage) if usage.used() > 0 => continue,
                Some(_) => evicted += 1,
                // It is exempt by now, and may have been the one.
                None => {
                    self.engine.limiter.clear_address(client);
                    hidden += 1;
                }
            }
            self.model.apply(&Op::ClearAddress(client));
        }
        assert!(
            evicted == 1 || evicted == 0 && hidden > 0,
            "{evicted} were evicted"
        );
    }

    fn compare(&mut self, op: &Op) -> Seen {
        let overflowed = self.engine.limiter.overflowed_requests();
        let seen = self.engine.apply(op);
        let expected = match (op, self.engine.limiter.overflowed_requests() - overflowed) {
            (_, 0) => self.model.apply(op),
            (Op::Request(request), 1) => {
                assert!(
                    self.model.may_evict(request, self.ceiling),
                    "operation {} had room, but evicted: {op:?}",
                    self.applied
                );
                self.follow_eviction();
                self.model.apply(op)
            }
            (_, count) => panic!("{op:?} counted {count} evictions"),
        };
        assert_eq!(
            seen,
            expected,
            "engine (left) and model (right) differ at {:?}, in operation {}: {op:?}",
            self.model.now(),
            self.applied
        );
        seen
    }
}
