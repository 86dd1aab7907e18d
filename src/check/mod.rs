//! The tools behind `check`, `test` and `failures`, for the author of a case type. None needs a server.

mod breaking_changes;
mod calendars;
mod cycles;
mod failure_table;

mod futile;
mod leaks;
mod reachability;
mod scenario;
mod schema_changes;
mod schemas;
mod settings;
mod terms;
mod translations;
mod types;
mod warnings;
mod webhooks;

pub use breaking_changes::breaking_changes;
pub use calendars::calendar_warnings;
pub use cycles::cycle_warnings;
pub use failure_table::failure_table;

pub use leaks::child_warnings;
pub use scenario::{Coverage, Scenarios, Verdict};
pub use settings::setting_warnings;
pub use types::child_data_warnings;
pub use warnings::warnings;
pub use webhooks::webhook_warnings;
