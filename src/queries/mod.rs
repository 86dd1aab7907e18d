//! Reads. Each goes to the database, so it shows the caller's own last write on any instance.

mod case;
mod cursor;
mod filter;
mod gauges;
mod links;
mod list;
mod lookups;
mod messages;
mod past;
mod people;
mod scopes;
mod search;
mod sort;
mod work;

pub use case::{
    Explained, accesses, documents, explain, history, notes, open, read, until_changed, view,
    when_completed,
};
pub use cursor::{Cursor, Limit, Page, PageMeta, Paging};
pub use filter::ListQuery;
pub use gauges::renew_gauges;
pub use links::links;
pub use list::{Stats, list, page_of, stats};
pub use lookups::{Included, Lookups};
pub use messages::{
    InboxQuery, OutboxQuery, WebhookQuery, WholeMessage, inbox, inbox_message, outbox, undelivered,
};
pub use past::{past_of, scenario};
pub use people::{PeopleQuery, people};
pub use sort::Sort;
pub use work::{TaskQuery, claim_next, with_tasks};
