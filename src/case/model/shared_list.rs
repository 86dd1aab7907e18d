//! A list whose copies share their items.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// A case is copied for each decision, and may have a thousand attempts or links of which one changes. Sharing keeps
/// the copy cheap, and tells the engine which items it must store again. Items are added only at the end.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct SharedList<T>(Vec<Arc<T>>);

impl<T> Default for SharedList<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

pub type Items<'a, T> = std::iter::Map<std::slice::Iter<'a, Arc<T>>, fn(&Arc<T>) -> &T>;

impl<'a, T> IntoIterator for &'a SharedList<T> {
    type Item = &'a T;
    type IntoIter = Items<'a, T>;

    fn into_iter(self) -> Items<'a, T> {
        self.0.iter().map(Arc::as_ref)
    }
}

impl<T: Clone> SharedList<T> {
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &T> + ExactSizeIterator + Clone {
        self.0.iter().map(Arc::as_ref)
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn push(&mut self, item: T) {
        self.0.push(Arc::new(item));
    }

    pub fn retain(&mut self, keep: impl Fn(&T) -> bool) {
        self.0.retain(|item| keep(item));
    }

    /// Each item that it gives counts as changed.
    pub fn edit_where(
        &mut self,
        wanted: impl Fn(&T) -> bool,
    ) -> impl DoubleEndedIterator<Item = &mut T> {
        self.0
            .iter_mut()
            .filter(move |item| wanted(item))
            .map(Arc::make_mut)
    }
}
