//! Where in its text each part of a YAML document is.

use std::fmt;

use serde::de::{self, Deserialize, Deserializer};
use serde_saphyr::{Location, Spanned};

/// The path to the last node that starts on or before this line.
pub fn path_at(root: &Spanned<Node>, line: u64) -> Vec<String> {
    let (mut node, mut path) = (root, Vec::new());
    loop {
        let next = match &node.value {
            Node::List(items) => items
                .iter()
                .enumerate()
                .rfind(|(_, item)| item.referenced.line() <= line)
                .map(|(index, item)| (index.to_string(), item)),
            Node::Map(entries) => entries
                .iter()
                .rfind(|(key, _)| key.referenced.line() <= line)
                .map(|(key, value)| (key.value.clone(), value)),
            Node::Scalar | Node::Double => None,
        };
        let Some((step, below)) = next else {
            return path;
        };
        path.push(step);
        node = below;
    }
}

/// The deepest node on the path that exists, and how deep that is. A list index is skipped where the author wrote one item and no list.
pub fn locate(root: &Spanned<Node>, path: &[String]) -> (Location, usize) {
    let mut depth = 0;
    let (mut node, mut location) = (root, root.referenced);
    for step in path {
        match &node.value {
            Node::List(items) => {
                if let Some(item) = step.parse().ok().and_then(|index: usize| items.get(index)) {
                    node = item;
                    depth += 1;
                    location = item.referenced;
                }
            }
            Node::Map(entries) => {
                if let Some((key, value)) = entries.iter().find(|(key, _)| key.value == *step) {
                    node = value;
                    depth += 1;
                    // A list or a map may start on a later line, so its key is marked.
                    location = match value.value {
                        Node::Scalar | Node::Double => value.referenced,
                        _ => key.referenced,
                    };
                }
            }
            Node::Scalar | Node::Double => {}
        }
    }
    (location, depth)
}

/// The outline of a YAML document, read only for its locations.
pub enum Node {
    Scalar,
    /// A number that is no 64-bit integer, and so may be rounded.
    Double,
    List(Vec<Spanned<Node>>),
    Map(Vec<(Spanned<String>, Spanned<Node>)>),
}

impl<'de> Deserialize<'de> for Node {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Node::Scalar)
    }
}

macro_rules! scalars {
    ($($visit:ident($($type:ty)?)),*) => {
        $(fn $visit<E: de::Error>(self $(, _: $type)?) -> Result<Node, E> { Ok(Node::Scalar) })*
    };
}

impl<'de> de::Visitor<'de> for Node {
    type Value = Node;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("YAML")
    }

    scalars!(
        visit_unit(),
        visit_none(),
        visit_bool(bool),
        visit_i64(i64),
        visit_u64(u64),
        visit_str(&str)
    );

    fn visit_f64<E: de::Error>(self, _: f64) -> Result<Node, E> {
        Ok(Node::Double)
    }

    fn visit_i128<E: de::Error>(self, _: i128) -> Result<Node, E> {
        Ok(Node::Double)
    }

    fn visit_u128<E: de::Error>(self, _: u128) -> Result<Node, E> {
        Ok(Node::Double)
    }

    fn visit_seq<A: de::SeqAccess<'de>>(self, mut items: A) -> Result<Node, A::Error> {
        std::iter::from_fn(|| items.next_element().transpose())
            .collect::<Result<_, _>>()
            .map(Node::List)
    }

    fn visit_map<A: de::MapAccess<'de>>(self, mut entries: A) -> Result<Node, A::Error> {
        std::iter::from_fn(|| entries.next_entry().transpose())
            .collect::<Result<_, _>>()
            .map(Node::Map)
    }
}
