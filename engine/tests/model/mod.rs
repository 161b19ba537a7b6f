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

    fn compare(&mut self, op: &Op) -> Seen {
        let overflowed = self.engine.limiter.overflowed_requests();
        let seen = self.engine.apply(op);
        let expected = match (op, self.engine.limiter.overflowed_requests() - overflowed) {
            (_, 0) => self.model.apply(op),
            // No promise covers a shared window, so the engine's word is taken for that step.
            (Op::Request(request), 1) => {
                assert!(
                    self.model.may_overflow(request, self.ceiling),
                    "operation {} had room, but overflowed: {op:?}",
                    self.applied
                );
                if request.caller == Caller::Anonymous || seen.is_denied_by("ip") {
                    seen.clone()
                } else {
                    Seen::Answer(self.model.after_ip(request, op::Answer::bare(200)))
                }
            }
            (_, count) => panic!("{op:?} counted {count} overflowed requests"),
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
