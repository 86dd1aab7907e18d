//! Walks a parsed expression once, to note what it reads and calls, and to swap in decimal arithmetic.

use cel::IdedExpr;
use cel::common::ast::{EntryExpr, Expr, LiteralValue, operators};

use super::arithmetic::OPERATORS;
use super::convert::to_json;

const TYPE_NAMES: [&str; 10] = [
    "bool",
    "bytes",
    "double",
    "int",
    "list",
    "map",
    "null_type",
    "string",
    "type",
    "uint",
];

/// What stands before the dot in a function's name, as in `math.ceil`.
const NAMESPACES: [&str; 5] = ["lists", "math", "optional", "sets", "strings"];

#[derive(Debug, Default)]
pub struct Uses {
    /// Each variable with the fields selected from it, as `["steps", "risk", "result"]`.
    pub paths: Vec<Vec<String>>,
    pub functions: Vec<String>,
    pub literals: Vec<serde_json::Value>,
}

pub fn prepare(tree: &mut IdedExpr) -> Uses {
    let mut walk = Walk::default();
    walk.visit(tree);
    walk.uses
}

#[derive(Default)]
struct Walk {
    uses: Uses,
    loop_variables: Vec<String>,
}

impl Walk {
    fn visit(&mut self, node: &mut IdedExpr) {
        if let Some(path) = path(&node.expr) {
            let is_local = |root: &String| {
                self.loop_variables.contains(root) || TYPE_NAMES.contains(&root.as_str())
            };
            if !path.first().is_some_and(is_local) {
                self.uses.paths.push(path);
            }
            return;
        }
        match &mut node.expr {
            Expr::Call(call) => {
                if let Some(IdedExpr {
                    expr: Expr::Ident(name),
                    ..
                }) = call.target.as_deref()
                    && NAMESPACES.contains(&name.as_str())
                    && !self.loop_variables.contains(name)
                {
                    call.func_name = format!("{name}.{}", call.func_name);
                    call.target = None;
                }
                // Macros collect into `@result` with CEL's own `+`, which appends in place.
                let collects = matches!(call.args.first(), Some(IdedExpr { expr: Expr::Ident(name), .. }) if name.starts_with('@'));
                match OPERATORS
                    .iter()
                    .find(|(operator, _)| *operator == call.func_name)
                {
                    Some((_, function)) if !collects => call.func_name = (*function).into(),
                    _ if call.func_name.starts_with(char::is_alphabetic) => {
                        self.uses.functions.push(call.func_name.clone())
                    }
                    _ => {}
                }
                if let Some(target) = &mut call.target {
                    self.visit(target);
                }
                for argument in &mut call.args {
                    self.visit(argument);
                }
            }
            Expr::Comprehension(fold) => {
                self.visit(&mut fold.iter_range);
                self.visit(&mut fold.accu_init);
                let outer = self.loop_variables.len();
                self.loop_variables
                    .extend([fold.iter_var.clone(), fold.accu_var.clone()]);
                self.loop_variables.extend(fold.iter_var2.clone());
                for part in [&mut fold.loop_cond, &mut fold.loop_step, &mut fold.result] {
                    self.visit(part);
                }
                self.loop_variables.truncate(outer);
            }
            Expr::List(list) => {
                for element in &mut list.elements {
                    self.visit(element);
                }
            }
            Expr::Map(map) => {
                for entry in &mut map.entries {
                    if let EntryExpr::MapEntry(entry) = &mut entry.expr {
                        self.visit(&mut entry.key);
                        self.visit(&mut entry.value);
                    }
                }
            }
            Expr::Select(select) => self.visit(&mut select.operand),
            Expr::Literal(literal) => {
                if let Ok(value) = cel::Value::try_from(literal.to_val().as_ref())
                    && let Ok(json) = to_json(&value)
                {
                    self.uses.literals.push(json);
                }
            }
            _ => {}
        }
    }
}

/// The variable and the fields that it selects, if it does nothing else.
pub fn path(expr: &Expr) -> Option<Vec<String>> {
    match expr {
        Expr::Ident(name) => Some(vec![name.clone()]),
        Expr::Select(select) => {
            let mut path = path(&select.operand.expr)?;
            path.push(select.field.clone());
            Some(path)
        }
        // This is `a.?b`.
        Expr::Call(call) if call.func_name == operators::OPT_SELECT => {
            let [
                operand,
                IdedExpr {
                    expr: Expr::Literal(LiteralValue::String(field)),
                    ..
                },
            ] = call.args.as_slice()
            else {
                return None;
            };
            let mut path = path(&operand.expr)?;
            path.push(field.inner().into());
            Some(path)
        }
        _ => None,
    }
}
