//! A CEL expression: parsed once when its case type loads, and evaluated against a scope of variables.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, LazyLock};

use cel::{Context, DeclarationError, Env, ExecutionError, IdedExpr, RuntimeOptions};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::budget::Budget;
use super::convert::{Binding, paths_within, to_json};
use super::{aggregates, arithmetic, budget, dates, metering, patterns, syntax};

const MAX_SOURCE_BYTES: usize = 2_000;
const MAX_NESTING: u16 = 32;
/// The parser recurses past its own limit on nesting when it looks ahead, so it runs on a thread
/// with a large stack. Only the pages that it touches cost memory.
const PARSER_STACK_BYTES: usize = 256 << 20;
const MAX_ITERATIONS: u64 = 200_000;

static ENV: LazyLock<Result<Arc<Env>, String>> = LazyLock::new(|| {
    environment()
        .map(Arc::new)
        .map_err(|error| error.to_string())
});

fn environment() -> Result<Env, DeclarationError> {
    let library = || {
        let mut env = Env::stdlib();
        env.add_extension(cel::extensions::bindings)?;
        env.add_extension(cel::extensions::lists)?;
        env.add_extension(cel::extensions::math)?;
        env.add_extension(cel::extensions::sets)?;
        env.add_extension(cel::extensions::strings).map(|()| env)
    };
    let mut env = library()?;
    env.set_options(RuntimeOptions::default().with_max_iterations(MAX_ITERATIONS));
    arithmetic::declare(&mut env)?;
    aggregates::declare(&mut env)?;
    metering::declare(&mut env, Arc::new(library()?))?;
    Ok(env)
}

/// Finds a variable by its name. It is asked only for those that an expression reads.
pub type Scope<'s, 'a> = &'s dyn Fn(&str) -> Option<Binding<'a>>;

/// Holds no values, so that it can be logged and shown to any caller.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[error("`{expression}` failed: {cause}")]
pub struct ExpressionError {
    pub expression: String,
    pub cause: String,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String")]
pub struct Expression {
    source: String,
    prepared: IdedExpr,
    /// The tree as it was parsed, for `check`.
    tree: Box<IdedExpr>,
    uses: syntax::Uses,
    /// What each iteration of a macro is charged, apart from its operands.
    iteration_cost: u64,
}

impl TryFrom<String> for Expression {
    type Error = String;

    fn try_from(source: String) -> Result<Self, String> {
        if source.len() > MAX_SOURCE_BYTES {
            return Err(format!(
                "an expression can have at most {MAX_SOURCE_BYTES} bytes"
            ));
        }
        if source.trim_start().starts_with("${") {
            return Err("this place holds an expression already; leave out `${` and `}`".into());
        }
        std::thread::scope(|threads| {
            let parser = std::thread::Builder::new().stack_size(PARSER_STACK_BYTES);
            let parsing = parser
                .spawn_scoped(threads, || parse(&source))
                .map_err(|error| error.to_string())?;
            parsing
                .join()
                .unwrap_or_else(|_| Err(format!("`{source}` is not valid CEL")))
        })
    }
}

fn parse(source: &str) -> Result<Expression, String> {
    let env = ENV.clone()?;
    let tree = env
        .parser()
        .max_recursion_depth(MAX_NESTING)
        .parse(source)
        .map_err(|errors| {
            format!(
                "`{source}` is not valid CEL: {}",
                errors.errors.first().map_or("", |error| error.msg.as_str())
            )
        })?;
    let mut prepared = tree.clone();
    let uses = syntax::prepare(&mut prepared);
    if let Some(unknown) = uses
        .functions
        .iter()
        .find(|name| env.function(name).is_none() && !dates::FUNCTIONS.contains(&name.as_str()))
    {
        return Err(format!("there is no function `{unknown}`"));
    }
    Ok(Expression {
        source: source.into(),
        iteration_cost: metering::add_charges(&mut prepared),
        prepared,
        tree: Box::new(tree),
        uses,
    })
}

impl Expression {
    pub fn source(&self) -> &str {
        &self.source
    }

    pub fn tree(&self) -> &IdedExpr {
        &self.tree
    }

    /// Each variable that it reads, followed by the fields selected from it.
    pub fn paths(&self) -> &[Vec<String>] {
        &self.uses.paths
    }

    pub fn literals(&self) -> &[Value] {
        &self.uses.literals
    }

    pub fn variables(&self) -> impl Iterator<Item = &str> {
        self.uses
            .paths
            .iter()
            .filter_map(|path| path.first().map(String::as_str))
    }

    pub fn needs_calendar(&self) -> bool {
        self.uses
            .functions
            .iter()
            .any(|name| dates::FUNCTIONS.contains(&name.as_str()))
    }

    pub fn value(&self, scope: Scope) -> Result<Value, ExpressionError> {
        self.value_within(scope, Budget::Full)
    }

    fn value_within(&self, scope: Scope, budget: Budget) -> Result<Value, ExpressionError> {
        // The interpreter has a few assertions that input can reach.
        let result = catch_unwind(AssertUnwindSafe(|| self.run(scope, budget)));
        patterns::forget();
        let value = result.map_err(|_| self.failure("the interpreter gave up"))?;
        to_json(&value.map_err(|error| self.failure(describe(&error)))?)
            .map_err(|cause| self.failure(cause))
    }

    pub fn holds(&self, scope: Scope) -> Result<bool, ExpressionError> {
        self.truth_of(&self.value(scope)?)
    }

    /// Gives nothing if finding out would take more than a small budget.
    pub fn holds_if_cheap(&self, scope: Scope) -> Result<Option<bool>, ExpressionError> {
        match self.value_within(scope, Budget::Small) {
            Err(_) if budget::is_spent() => Ok(None),
            result => self.truth_of(&result?).map(Some),
        }
    }

    fn truth_of(&self, value: &Value) -> Result<bool, ExpressionError> {
        value
            .as_bool()
            .ok_or_else(|| self.failure("the result is neither true nor false"))
    }

    pub(super) fn failure(&self, cause: impl Into<String>) -> ExpressionError {
        ExpressionError {
            expression: self.source.clone(),
            cause: cause.into(),
        }
    }

    fn run(&self, scope: Scope, budget: Budget) -> Result<cel::Value, ExecutionError> {
        let is_spent = || budget::charge(self.iteration_cost).is_err();
        let mut context = Context::with_env(ENV.clone().map_err(ExecutionError::InternalError)?);
        for name in self.variables() {
            if context.get_variable(name).is_none()
                && let Some(binding) = scope(name)
            {
                let value = binding.to_cel(&paths_within(&self.uses.paths, name));
                context.add_variable_as_val(name, value);
            }
        }
        if self.needs_calendar()
            && let Some(Binding::Calendar(calendar)) = scope(dates::CALENDAR)
        {
            dates::declare(&mut context, calendar)?;
        }
        context.set_interrupt(&is_spent);
        budget::reset(budget);
        context.resolve(&self.prepared)
    }
}

/// CEL's own messages quote the values involved, which may be personal or internal.
fn describe(error: &ExecutionError) -> String {
    match error {
        ExecutionError::NoSuchKey(_) => {
            "a field that it reads is absent; test for it with has()".into()
        }
        ExecutionError::Interrupted => {
            "it costs too much on data of this size; shorten its lists or texts".into()
        }
        ExecutionError::UndeclaredReference(name) => format!("`{name}` does not exist here"),
        ExecutionError::NoSuchOverload(_) | ExecutionError::IterationBudgetExceeded { .. } => {
            error.to_string()
        }
        // The messages of the operators, and of functions named with `()`, are our own and quote nothing.
        ExecutionError::FunctionError { function, message }
            if !function.starts_with(char::is_alphabetic) || function.ends_with("()") =>
        {
            format!("`{function}`: {message}")
        }
        ExecutionError::FunctionError { function, .. } => {
            format!("{function}() cannot take this value")
        }
        ExecutionError::IndexOutOfBounds(_) => "a list is shorter than the index".into(),
        ExecutionError::Overflow(..) => "a result is out of range".into(),
        _ => "a value has a type that does not fit here".into(),
    }
}
