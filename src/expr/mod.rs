//! CEL expressions, the templates that embed them, and the JSON that both work on.

mod aggregates;
mod arithmetic;
mod budget;
mod convert;
mod dates;
mod expression;
pub mod json;
mod json_text;
mod metering;
pub mod numbers;
mod patterns;
mod syntax;
mod template;
mod weight;

pub use convert::Binding;
pub use dates::CALENDAR;
pub use expression::{Expression, ExpressionError, Scope};
pub use json_text::JsonText;
pub use syntax::path as selected_path;
pub use template::{Part, Template, UrlTemplate};
pub use weight::{footprint, weight_of};
