//! The tools behind `check`, `test` and `failures`, for the author of a case type. None needs a server.

mod breaking_changes;
mod calendars;
mod cycles;
mod failure_table;
mod in_memory_case;
mod leaks;
mod reachability;
mod scenario;
mod schema_changes;
mod warnings;
mod webhooks;

pub use breaking_changes::breaking_changes;
pub use calendars::calendar_warnings;
pub use cycles::cycle_warnings;
pub use failure_table::failure_table;
pub use in_memory_case::{Applied, InMemoryCase, Stall};
pub use leaks::child_warnings;
pub use scenario::{Coverage, Scenarios, Verdict};
pub use warnings::warnings;
pub use webhooks::webhook_warnings;
