//! The action windows that one account has needed.

use crate::{sync::OnceBox, window::ActionWindow};
use crossbeam_utils::CachePadded;

/// A tree that only grows. The bits of an action's id spell the way down, so it stays shallow.
#[derive(Default)]
pub(super) struct ActionWindows(OnceBox<CachePadded<Node>>);

struct Node {
    id: u32,
    window: ActionWindow,
    below: [ActionWindows; 2],
}

impl ActionWindows {
    pub(super) fn get(&self, id: u32) -> Option<&ActionWindow> {
        self.descend(id, |tree| tree.0.get())
    }

    pub(super) fn get_or_insert(&self, id: u32) -> &ActionWindow {
        let node = || {
            Box::new(CachePadded::new(Node {
                id,
                window: ActionWindow::default(),
                below: Default::default(),
            }))
        };
        self.descend(id, |tree| Some(tree.0.get_or_init(node)))
            .expect("every step makes its node")
    }

    #[inline]
    fn descend<'a>(
        &'a self,
        id: u32,
        step: impl Fn(&'a Self) -> Option<&'a CachePadded<Node>>,
    ) -> Option<&'a ActionWindow> {
        let (mut node, mut way) = (step(self)?, id);
        while node.id != id {
            node = step(&node.below[way as usize % 2])?;
            way /= 2;
        }
        Some(&node.window)
    }
}
