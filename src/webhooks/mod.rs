//! Delivers facts to HTTP endpoints. The commit that publishes a fact also stores it for each webhook that takes it.

mod backlog;
mod deliverer;
mod endpoint;

pub use backlog::watch_backlog;
pub use deliverer::deliver;
pub use endpoint::Endpoint;
