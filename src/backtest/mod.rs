//! Plays a stored case again, from its history. Nothing here does I/O.
//!
//! `past` finds the inputs in a history, and `replay` gives them to one version of the type. `comparison` does that for
//! the case's own version and a candidate side by side, and `scenario` writes them down for `casework test`.

mod comparison;
mod past;
mod replay;
mod scenario;

pub use comparison::{Parting, Verdict, compare};
pub use past::{Past, Unknown};
pub use scenario::scenario_of;
