//! Boxes that each thread reuses, so that a decision with named limits allocates nothing.

use std::{cell::Cell, fmt, mem, thread::LocalKey};

/// How many of one type a thread keeps.
const MOST_SPARES: u32 = 256;

pub(crate) struct Node<T> {
    value: T,
    /// While it is a spare: the other spares, and how many that are.
    below: Option<Box<Node<T>>>,
    depth: u32,
}

/// The spare that a thread will use next.
pub(crate) type Spares<T> = Cell<Option<Box<Node<T>>>>;

pub(crate) trait Reusable: Default + 'static {
    const SPARES: &LocalKey<Spares<Self>>;

    /// Makes it equal to the default, but keeps its memory.
    fn clear(&mut self);
}

/// It takes a box when it is first written to, and holds that until it is dropped.
#[derive(Default)]
pub(crate) struct Pooled<T: Reusable>(Option<Box<Node<T>>>);

impl<T: Reusable> Pooled<T> {
    /// `None` before the first write.
    #[inline(always)]
    pub(crate) fn get(&self) -> Option<&T> {
        self.0.as_ref().map(|node| &node.value)
    }

    #[inline(always)]
    pub(super) fn get_mut(&mut self) -> Option<&mut T> {
        self.0.as_mut().map(|node| &mut node.value)
    }

    #[inline(always)]
    pub(super) fn write(&mut self) -> &mut T {
        &mut self.0.get_or_insert_with(take_spare).value
    }
}

#[inline]
fn take_spare<T: Reusable>() -> Box<Node<T>> {
    let spare = T::SPARES.try_with(|spares| {
        let mut top = spares.take()?;
        // What it replaces is `None`, which the compiler does not see.
        mem::forget(spares.replace(top.below.take()));
        Some(top)
    });
    spare.ok().flatten().unwrap_or_else(new_node)
}

#[cold]
fn new_node<T: Default>() -> Box<Node<T>> {
    Box::new(Node {
        value: T::default(),
        below: None,
        depth: 0,
    })
}

impl<T: Reusable> Drop for Pooled<T> {
    #[inline(always)]
    fn drop(&mut self) {
        if let Some(node) = self.0.take() {
            keep_spare(node);
        }
    }
}

#[inline(never)]
fn keep_spare<T: Reusable>(mut node: Box<Node<T>>) {
    node.value.clear();
    // A thread that is ending has no spares.
    let _ = T::SPARES.try_with(|spares| {
        let below = spares.take();
        node.depth = below.as_ref().map_or(0, |top| top.depth + 1);
        spares.set(match node.depth {
            MOST_SPARES.. => below,
            _ => {
                node.below = below;
                Some(node)
            }
        });
    });
}

impl<T: Reusable + fmt::Debug> fmt::Debug for Pooled<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.get().fmt(f)
    }
}
