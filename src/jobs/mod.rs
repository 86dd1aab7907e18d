//! Long work behind a status URL. A job goes in steps, and stores each step's progress and output together.
//!
//! `kinds` lists the kinds of job, each of which has a file here. `queue` is what callers do with jobs, and `runner`
//! is what a running job saves its steps through.

mod archive;
mod backtest;
mod bulk;
mod each_case;
mod entries;
mod erase;
mod event_log;
mod export;
pub mod import;
mod kinds;
mod messages;
mod migrate;
mod pace;
mod packet;
mod packets;
mod queue;
mod reason;
mod recalculate;
pub mod reconciliation;
mod related_audit;
mod replay;
mod report;
mod runner;
mod view;

pub use crate::store::Handling;
pub use backtest::Backtest;
pub use bulk::Bulk;
pub use erase::Erase;
pub use export::Export;
pub use kinds::{Work, work_on};
pub use messages::Repair;
pub use migrate::Migrate;
pub use packets::Packets;
pub use queue::{cancel, latest, status, submit};
pub use reason::Reason;
pub use recalculate::Recalculate;
pub use replay::Replay;
pub use report::Report;
use runner::json_line;
pub use view::JobView;
