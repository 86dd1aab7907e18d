//! Work that no request and no message starts.

mod monitor;
mod timers;

pub use monitor::monitor;
pub use timers::fire_timers;
