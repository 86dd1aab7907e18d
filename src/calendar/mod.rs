//! Business time: lengths as authors write them, and the calendars that turn them into dates.

mod span;
mod workdays;

pub use span::{Exact, Span};
pub use workdays::{Calendar, Term};

pub type Time = chrono::DateTime<chrono::Utc>;
