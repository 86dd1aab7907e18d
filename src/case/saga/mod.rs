//! Working with peers: the attempts of steps, what is sent for them, and what comes back.

pub mod call_results;
pub mod dispatch;
pub mod inbound_events;
pub mod items;
mod letters;
pub mod matching;
pub mod replies;
pub mod steps;

use crate::case::Disposition;

/// What a case made of a peer's event.
pub enum Received {
    /// The draft has what the event did, or at least a record of it.
    Recorded(Disposition),
    /// The event is of no concern to the case, which stays as it is.
    Dismissed(Disposition),
}
