//! Finds the comparisons whose types agree, but whose result is known beforehand.

use cel::IdedExpr;
use cel::common::ast::{Expr, LiteralValue, operators::*};

use super::inference::Scope;
use crate::config::Finding;
use crate::expr::selected_path;

const COMPARISONS: [&str; 6] = [
    EQUALS,
    NOT_EQUALS,
    LESS,
    LESS_EQUALS,
    GREATER,
    GREATER_EQUALS,
];

pub fn foregone(operator: &str, operands: &[IdedExpr], scope: &Scope) -> Option<Finding> {
    let [left, right] = operands else {
        return None;
    };
    if !COMPARISONS.contains(&operator) {
        return None;
    }
    let of_right = summands(right);
    if let Some(path) = summands(left)
        .into_iter()
        .find(|path| of_right.contains(path))
    {
        return Some(Finding::here(format!(
            "`{}` is on both sides of this comparison",
            path.join(".")
        )));
    }
    let Expr::Literal(literal) = &right.expr else {
        return None;
    };
    let number = match literal {
        LiteralValue::Int(number) => **number as f64,
        LiteralValue::Double(number) => **number,
        _ => return None,
    };
    let (path, is_size) = match &left.expr {
        Expr::Call(call) if call.func_name == "size" => (
            selected_path(&call.target.as_deref().or(call.args.first())?.expr)?,
            true,
        ),
        other => (selected_path(other)?, false),
    };
    let field = scope
        .field_at(&path)
        .filter(|field| field.shape.is_number() != is_size)?;
    let least = field
        .least
        .unwrap_or(if is_size { 0.0 } else { f64::NEG_INFINITY });
    let most = field.most.unwrap_or(f64::INFINITY);
    let never_holds = match operator {
        EQUALS => number < least || number > most,
        LESS => number <= least,
        LESS_EQUALS => number < least,
        GREATER => number >= most,
        GREATER_EQUALS => number > most,
        _ => false,
    };
    let what = if is_size { "the size of " } else { "" };
    let bound = if number > most || (number == most && operator == GREATER) {
        format!("at most {most}")
    } else {
        format!("at least {least}")
    };
    never_holds.then(|| {
        Finding::here(format!(
            "the comparison with {number} never holds, since {what}`{}` is {bound}",
            path.join(".")
        ))
    })
}

/// The fields that are added up here, or the one field that stands alone.
fn summands(node: &IdedExpr) -> Vec<Vec<String>> {
    match &node.expr {
        Expr::Call(call) if call.func_name == ADD => call.args.iter().flat_map(summands).collect(),
        other => selected_path(other).into_iter().collect(),
    }
}
