//! The data that `decide` takes and gives. It holds no rules about how a case changes.

mod attempt;
mod deadline_clock;
mod decision;
mod history;
mod ids;
mod input;
mod recorded;
mod related;
mod shared_list;
mod snapshot;
mod suspension;

pub use attempt::*;
pub use deadline_clock::*;
pub use decision::*;
pub use history::*;
pub use ids::*;
pub use input::*;
pub use recorded::*;
pub use related::*;
pub use shared_list::SharedList;
pub use snapshot::*;
pub use suspension::*;
