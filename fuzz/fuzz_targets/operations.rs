//! Any sequence of operations gives the same results in the engine and in the reference model.

#![no_main]

#[path = "../../engine/tests/model/mod.rs"]
mod model;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    model::script::Script::from_bytes(bytes).run();
});
