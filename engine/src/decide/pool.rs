//! Boxes that each thread reuses, so that a decision with named limits allocates nothing.

use std::{
    cell::Cell,
    fmt,
    ops::{Deref, DerefMut},
    thread::LocalKey,
};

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

/// It holds its box until it is dropped.
pub(crate) struct Pooled<T: Reusable>(Option<Box<Node<T>>>);

impl<T: Reusable> Pooled<T> {
    /// With the default value.
    #[inline]
    pub(super) fn new() -> Pooled<T> {
        let spare = T::SPARES.try_with(|spares| {
            let mut top = spares.take()?;
            spares.set(top.below.take());
            Some(top)
        });
        Pooled(Some(spare.ok().flatten().unwrap_or_else(new_node)))
    }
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
    #[inline]
    fn drop(&mut self) {
        let Some(mut node) = self.0.take() else { return };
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
}

impl<T: Reusable> Deref for Pooled<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        &self.0.as_ref().expect("it is empty only in its drop").value
    }
}

impl<T: Reusable> DerefMut for Pooled<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        &mut self.0.as_mut().expect("it is empty only in its drop").value
    }
}

impl<T: Reusable + fmt::Debug> fmt::Debug for Pooled<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        T::fmt(self, f)
    }
}
