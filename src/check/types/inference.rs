//! Works out the shape of an expression's value, and notes what cannot work on the way.

use std::rc::Rc;

use cel::IdedExpr;
use cel::common::ast::{CallExpr, ComprehensionExpr, EntryExpr, Expr, LiteralValue, operators};

use super::comparisons::foregone;
use super::presence::{Present, guarded_by};
use crate::config::{Finding, suggestion};
use crate::definition::{Choices, Field, Record, Shape};
use crate::expr::selected_path;

/// What holds at one place in a case type.
#[derive(Clone, Default)]
pub struct Scope {
    /// A later one hides an earlier one of its name.
    pub variables: Vec<(String, Shape)>,
    /// The optional fields that are known to be there. Absent where that is not checked.
    pub present: Option<Present>,
}

impl Scope {
    pub fn with(mut self, name: &str, shape: Shape) -> Self {
        self.variables.push((name.into(), shape));
        self
    }

    /// Where this condition has turned out so.
    pub fn assuming(mut self, condition: &IdedExpr, holds: bool) -> Self {
        if let Some(present) = &mut self.present {
            present.extend(guarded_by(condition, holds));
        }
        self
    }

    pub fn field_at(&self, path: &[String]) -> Option<Field> {
        let (variable, names) = path.split_first()?;
        self.variable(variable).field_at(names).cloned()
    }

    pub fn variable(&self, name: &str) -> Shape {
        self.variables
            .iter()
            .rfind(|(own, _)| own == name)
            .map(|(_, shape)| shape.clone())
            .unwrap_or_default()
    }
}

#[derive(Default)]
pub struct Inference {
    pub findings: Vec<Finding>,
}

impl Inference {
    pub fn shape_of(&mut self, node: &IdedExpr, scope: &Scope) -> Shape {
        match &node.expr {
            Expr::Literal(literal) => match literal {
                LiteralValue::Boolean(_) => Shape::Bool,
                LiteralValue::Int(_) | LiteralValue::UInt(_) => Shape::Integer,
                LiteralValue::Double(_) => Shape::Number,
                LiteralValue::String(text) => Shape::Literal(vec![text.inner().into()]),
                LiteralValue::Null => Shape::Null,
                LiteralValue::Bytes(_) => Shape::Any,
            },
            Expr::Ident(name) => with_known_fields(scope.variable(name), name, scope),
            Expr::Select(select) => {
                let of = self.shape_of(&select.operand, scope);
                let field = self.field_of(&of, &select.field);
                if select.test {
                    return Shape::Bool;
                }
                self.check_present(node, &of, &select.field, scope);
                field
            }
            Expr::List(list) => Shape::list(
                list.elements
                    .iter()
                    .map(|item| self.shape_of(item, scope))
                    .fold(Shape::Null, Shape::or),
            ),
            Expr::Map(map) => {
                for entry in &map.entries {
                    if let EntryExpr::MapEntry(entry) = &entry.expr {
                        self.shape_of(&entry.value, scope);
                    }
                }
                Shape::Record(Rc::default())
            }
            Expr::Comprehension(fold) => self.macro_call(fold, scope),
            Expr::Call(call) => self.call(call, scope),
            _ => Shape::Any,
        }
    }

    pub fn condition(&mut self, node: &IdedExpr, scope: &Scope) {
        let shape = self.shape_of(node, scope);
        if !shape.is_comparable_with(&Shape::Bool) {
            self.note(format!(
                "a condition here gives {shape}, and not true or false"
            ));
        }
    }

    pub(super) fn note(&mut self, message: String) {
        self.findings.push(Finding::here(message));
    }

    fn field_of(&mut self, of: &Shape, name: &str) -> Shape {
        match of {
            Shape::Record(record) if record.is_closed => {
                self.findings.extend(Finding::unless_known(
                    &[""; 0],
                    "field here",
                    name,
                    record.fields.keys().map(String::as_str),
                ));
            }
            Shape::Record(_) | Shape::Any | Shape::Null => {}
            other => self.note(format!("this reads the field `{name}` of {other}")),
        }
        of.field(name)
    }

    fn check_present(&mut self, node: &IdedExpr, of: &Shape, name: &str, scope: &Scope) {
        let is_optional = matches!(of, Shape::Record(record) if record.fields.get(name).is_some_and(|field| field.is_optional));
        if let (true, Some(present), Some(path)) = (
            is_optional && !follows_optional(node),
            &scope.present,
            selected_path(&node.expr),
        ) && !present.contains(&path)
        {
            let written = path.join(".");
            let finding = Finding::here(format!(
                "`{written}` can be absent here, and then this fails"
            ));
            self.findings.push(finding.help(format!(
                "test `has({written})` first, or see that it is always there"
            )));
        }
    }

    /// `all`, `exists`, `map`, `filter` and `cel.bind` are all loops that collect a value.
    fn macro_call(&mut self, fold: &ComprehensionExpr, scope: &Scope) -> Shape {
        let range = self.shape_of(&fold.iter_range, scope);
        if range.is_known() && !matches!(range, Shape::List(_) | Shape::Record(_)) {
            self.note(format!("this goes through {range}, which is no list"));
        }
        let start = self.shape_of(&fold.accu_init, scope);
        let item = if fold.iter_var2.is_some() {
            Shape::Any
        } else {
            range.item()
        };
        let within = scope
            .clone()
            .with(&fold.iter_var, item)
            .with(&fold.accu_var, start.clone());
        let collected = start.or(self.shape_of(&fold.loop_step, &within));
        self.shape_of(&fold.result, &scope.clone().with(&fold.accu_var, collected))
    }

    fn call(&mut self, call: &CallExpr, scope: &Scope) -> Shape {
        let name = call.func_name.as_str();
        match (name, call.args.as_slice()) {
            // Either side can guard the other, since CEL drops a failure that does not decide the result.
            (operators::LOGICAL_AND | operators::LOGICAL_OR, [left, right]) => {
                let goes_on_if = name == operators::LOGICAL_AND;
                self.condition(left, &scope.clone().assuming(right, goes_on_if));
                self.condition(right, &scope.clone().assuming(left, goes_on_if));
                Shape::Bool
            }
            (operators::LOGICAL_NOT, [operand]) => {
                self.condition(operand, scope);
                Shape::Bool
            }
            (operators::CONDITIONAL, [condition, then, otherwise]) => {
                self.condition(condition, scope);
                let then = self.shape_of(then, &scope.clone().assuming(condition, true));
                then.or(self.shape_of(otherwise, &scope.clone().assuming(condition, false)))
            }
            (operators::OPT_SELECT, [operand, field]) => {
                let of = self.shape_of(operand, scope);
                match self.shape_of(field, scope) {
                    Shape::Literal(names) => names
                        .first()
                        .map(|name| self.field_of(&of, name))
                        .unwrap_or_default(),
                    _ => Shape::Any,
                }
            }
            _ => {
                let operands = call.target.as_deref().into_iter().chain(&call.args);
                let mut operands: Vec<Shape> = operands
                    .map(|operand| self.shape_of(operand, scope))
                    .collect();
                if matches!(call.target.as_deref(), Some(IdedExpr { expr: Expr::Ident(namespace), .. }) if namespace == "math")
                {
                    operands.remove(0);
                }
                self.findings.extend(foregone(name, &call.args, scope));
                self.operation(name, &operands)
            }
        }
    }

    pub(super) fn compare(&mut self, left: &Shape, right: &Shape) {
        match (left, right) {
            (Shape::Choice(choices), Shape::Literal(texts))
            | (Shape::Literal(texts), Shape::Choice(choices)) => self.check_among(texts, choices),
            (Shape::Date | Shape::DateTime, Shape::Time)
            | (Shape::Time, Shape::Date | Shape::DateTime) => {
                let finding = Finding::here(format!("this compares {left} with {right}"));
                self.findings.push(finding.help(
                    "compare a date with `dateOf(now)`, and put a time's text in `timestamp()`",
                ));
            }
            _ if left.is_comparable_with(right) => {}
            _ => self.note(format!("this compares {left} with {right}")),
        }
    }

    pub fn check_among(&mut self, texts: &[String], choices: &Choices) {
        for text in texts.iter().filter(|text| !choices.values.contains(text)) {
            let is_near = |known: &String| {
                strsim::damerau_levenshtein(&known.to_lowercase(), &text.to_lowercase())
                    <= known.len().min(8) / 4
            };
            if !choices.is_open || choices.values.iter().any(is_near) {
                let finding = Finding::here(format!("there is no {} named `{text}`", choices.what));
                self.findings.push(
                    finding.help(suggestion(text, choices.values.iter().map(String::as_str))),
                );
            }
        }
    }
}

/// Whether the selection starts with `.?`, after which every field may be absent.
fn follows_optional(node: &IdedExpr) -> bool {
    match &node.expr {
        Expr::Select(select) => follows_optional(&select.operand),
        Expr::Call(call) => call.func_name == operators::OPT_SELECT,
        _ => false,
    }
}

/// So that the items which a `filter` lets through keep what it has found out about them.
fn with_known_fields(shape: Shape, variable: &str, scope: &Scope) -> Shape {
    let Shape::Record(mut record) = shape else {
        return shape;
    };
    for path in scope.present.iter().flatten() {
        if let [root, name] = path.as_slice()
            && root == variable
            && let Some(field) = Rc::<Record>::make_mut(&mut record).fields.get_mut(name)
        {
            field.is_optional = false;
        }
    }
    Shape::Record(record)
}
