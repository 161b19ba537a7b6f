//! The windows that one account has needed beside its own, by id.

use crate::{
    sync::{AtomicU32, OnceBox, Relaxed},
    window::Window,
};
use crossbeam_utils::CachePadded;

const UNUSED: u32 = 0;
/// Stands for the account's own window, since no other has it.
pub(crate) const OWN_WINDOW: u32 = UNUSED;

/// A tree that only grows, with its root inside the account: one action needs no allocation.
/// The bits of an id spell the way down, so the tree stays shallow.
#[derive(Default)]
#[repr(C)]
pub(super) struct WindowTree {
    window: Window,
    /// Set once. Relaxed, because the window is ready before it has an owner.
    id: AtomicU32,
    below: OnceBox<CachePadded<[WindowTree; 2]>>,
}

impl WindowTree {
    /// Starts to bring the first window from memory, so that this overlaps other work.
    #[inline(always)]
    pub(super) fn touch(&self) {
        std::hint::black_box(self.window.head());
    }

    /// The window inside the account, if it has this id.
    #[inline(always)]
    pub(super) fn first(&self, id: u32) -> Option<&Window> {
        (self.id.load(Relaxed) == id).then_some(&self.window)
    }

    pub(super) fn get(&self, id: u32) -> Option<&Window> {
        let (mut node, mut way) = (self, id as usize);
        while node.id.load(Relaxed) != id {
            node = &node.below.get()?[way % 2];
            way /= 2;
        }
        Some(&node.window)
    }

    #[inline]
    pub(super) fn get_or_insert(&self, id: u32) -> &Window {
        let (mut node, mut way) = (self, id as usize);
        while node.owner_or(id) != id {
            node = &node.below.get_or_init(Box::default)[way % 2];
            way /= 2;
        }
        &node.window
    }

    pub(super) fn for_each(&self, visit: &mut impl FnMut(u32, &Window)) {
        if let id @ 1.. = self.id.load(Relaxed) {
            visit(id, &self.window);
        }
        for node in self.below.get().into_iter().flat_map(|below| below.iter()) {
            node.for_each(visit);
        }
    }

    #[inline]
    fn owner_or(&self, id: u32) -> u32 {
        match self.id.load(Relaxed) {
            UNUSED => self
                .id
                .compare_exchange(UNUSED, id, Relaxed, Relaxed)
                .err()
                .unwrap_or(id),
            owner => owner,
        }
    }
}
