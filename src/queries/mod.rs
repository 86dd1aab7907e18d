//! Reads. Each goes to the database, so it shows the caller's own last write on any instance.

mod case;
mod cursor;
mod list;
mod lookups;

pub use case::{history, read, when_completed};
pub use cursor::{Cursor, Limit, Page};
pub use list::{ListQuery, list};
pub use lookups::{Included, Lookups};
