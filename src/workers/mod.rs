//! Work that no request and no message starts.

mod calls;
mod inbox;
mod jobs;
mod monitor;
mod reindex;
mod timers;
mod upkeep;

pub use calls::{MAX_CALLS, make_calls};
pub use inbox::work_off_inbox;
pub use jobs::run_jobs;
pub use monitor::monitor;
pub use reindex::reindex;
pub use timers::fire_timers;
pub use upkeep::keep_up;
