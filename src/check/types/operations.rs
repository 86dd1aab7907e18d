//! What CEL's operators and functions take, and what they give.

use cel::common::ast::operators::*;

use super::inference::Inference;
use crate::calendar::Period;
use crate::definition::Shape;

const TESTS_OF_TEXT: [&str; 4] = ["contains", "startsWith", "endsWith", "matches"];
const CHANGES_OF_TEXT: [&str; 7] = [
    "charAt",
    "substring",
    "replace",
    "trim",
    "lowerAscii",
    "upperAscii",
    "format",
];

impl Inference {
    /// A method's target is its first operand. What is not known here gives any shape, and is no mistake.
    pub(super) fn operation(&mut self, name: &str, operands: &[Shape]) -> Shape {
        match (name, operands) {
            (
                EQUALS | NOT_EQUALS | LESS | LESS_EQUALS | GREATER | GREATER_EQUALS,
                [left, right],
            ) => {
                self.compare(left, right);
                Shape::Bool
            }
            (IN, [item, container]) => {
                self.require(
                    name,
                    container,
                    matches!(container, Shape::List(_) | Shape::Record(_)),
                );
                self.compare(item, &container.item());
                Shape::Bool
            }
            (ADD | SUBSTRACT | MULTIPLY | DIVIDE | MODULO, [left, right]) => {
                self.arithmetic(name, left, right)
            }
            (INDEX | OPT_INDEX, [container, Shape::Literal(keys)]) => keys
                .iter()
                .map(|key| container.field(key))
                .fold(Shape::Null, Shape::or),
            (INDEX | OPT_INDEX, [container, _]) => container.item(),
            ("orValue", [value, fallback]) => {
                self.compare(
                    value,
                    &if fallback.is_text() {
                        Shape::Text
                    } else {
                        fallback.clone()
                    },
                );
                if matches!(value, Shape::Choice(_)) {
                    Shape::Text
                } else {
                    value.clone().or(fallback.clone())
                }
            }
            ("size", [sized]) => {
                self.require(
                    name,
                    sized,
                    sized.is_text() || matches!(sized, Shape::List(_) | Shape::Record(_)),
                );
                Shape::Integer
            }
            (_, [text, ..]) if TESTS_OF_TEXT.contains(&name) && operands.len() == 2 => {
                self.require(name, text, text.is_text());
                Shape::Bool
            }
            (_, [text, ..]) if CHANGES_OF_TEXT.contains(&name) => {
                self.require(name, text, text.is_text());
                Shape::Text
            }
            ("sum", [list]) => {
                self.require(name, &list.item(), list.item().is_number());
                self.require(name, list, matches!(list, Shape::List(_)));
                list.item()
            }
            ("min" | "max", [list]) => list.item(),
            ("min" | "max", [left, right]) => {
                self.compare(left, right);
                left.clone().or(right.clone())
            }
            ("round" | "ceil" | "floor" | "trunc", [number]) => {
                self.require(name, number, number.is_number());
                Shape::Integer
            }
            ("int" | "uint", _) => Shape::Integer,
            ("string" | "join", _) => Shape::Text,
            _ => self.about_time(name, operands),
        }
    }

    fn about_time(&mut self, name: &str, operands: &[Shape]) -> Shape {
        match (name, operands) {
            ("timestamp", [text]) => {
                if *text == Shape::Date {
                    self.note("`timestamp` cannot take a date's text; add `+ 'T00:00:00Z'`, or compare dates with `dateOf(now)`".into());
                }
                self.require_texts(
                    text,
                    |text| chrono::DateTime::parse_from_rfc3339(text).is_ok(),
                    "a time such as 2027-03-01T09:00:00Z",
                );
                Shape::Time
            }
            ("duration", [text]) => {
                let is_exact = |text: &str| {
                    text.ends_with(['h', 'm', 's']) && !text.contains([' ', 'd', 'w', 'y'])
                };
                self.require_texts(
                    text,
                    is_exact,
                    "a duration in `h`, `m` or `s`; for days, use addDuration()",
                );
                Shape::Duration
            }
            ("addDuration", [start, period]) => {
                self.require(name, start, start.is_text() || *start == Shape::Time);
                self.require(name, period, period.is_text());
                self.require_texts(
                    period,
                    |text| Period::try_from(text.to_owned()).is_ok(),
                    "a duration such as `20 business days`",
                );
                Shape::Time
            }
            ("dateOf", _) => Shape::Date,
            (_, [time, ..]) if name.starts_with("get") => {
                self.require(name, time, matches!(time, Shape::Time | Shape::Duration));
                Shape::Integer
            }
            _ => Shape::Any,
        }
    }

    fn arithmetic(&mut self, operator: &str, left: &Shape, right: &Shape) -> Shape {
        match (operator, left, right) {
            _ if !left.is_known() || !right.is_known() => Shape::Any,
            (DIVIDE, ..) if left.is_number() && right.is_number() => Shape::Number,
            _ if left.is_number() && right.is_number() => left.clone().or(right.clone()),
            (ADD, ..) if left.is_text() && right.is_text() => Shape::Text,
            (ADD, Shape::List(_), Shape::List(_)) => left.clone().or(right.clone()),
            (ADD | SUBSTRACT, Shape::Time, Shape::Duration)
            | (ADD, Shape::Duration, Shape::Time) => Shape::Time,
            (SUBSTRACT, Shape::Time, Shape::Time)
            | (ADD | SUBSTRACT, Shape::Duration, Shape::Duration) => Shape::Duration,
            _ => {
                self.note(format!(
                    "`{}` cannot take {left} and {right}",
                    operator.trim_matches('_')
                ));
                Shape::Any
            }
        }
    }

    fn require(&mut self, function: &str, operand: &Shape, fits: bool) {
        if operand.is_known() && !fits {
            self.note(format!(
                "`{}` cannot take {operand}",
                function.trim_start_matches('@')
            ));
        }
    }

    fn require_texts(&mut self, operand: &Shape, fits: impl Fn(&str) -> bool, wanted: &str) {
        if let Shape::Literal(texts) = operand
            && let Some(text) = texts.iter().find(|text| !fits(text))
        {
            self.note(format!("`{text}` is not {wanted}"));
        }
    }
}
