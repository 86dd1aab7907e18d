//! Infers the type of every expression from the schemas, and warns of what would fail or could never hold.
//!
//! This file goes through a case type, and says what each place expects. `inference` does one expression.

mod comparisons;
mod fit;
mod inference;
mod operations;
mod presence;
mod templates;
mod variables;

use itertools::Itertools;
use serde_json::Value;

use crate::config::{Finding, Mistake, Severity};
use crate::definition::{
    Action, CREATE, CaseType, Definition, Outcome, Outcomes, Schema, Shape, Step, Trigger, Within,
};
use crate::expr::{Expression, Template};
use fit::{check_fits, check_range, misfit_of_literal};
use inference::{Inference, Scope};
use presence::{Presence, Present, apply_set, guarded_before};
use templates::shape_of;
use variables::{action_of, common_scope, handed_to, with_trigger};

struct Walk<'a> {
    case_type: &'a CaseType,
    common: Scope,
    presence: Presence<'a>,
    findings: Vec<Finding>,
}

pub fn findings(case_type: &CaseType) -> Vec<Finding> {
    let mut walk = Walk::new(case_type);
    for (state, (trigger, outcomes)) in case_type.ways() {
        walk.way(state, trigger, outcomes);
    }
    for (name, step) in &case_type.steps {
        walk.step(name, step);
    }
    walk.sections();
    walk.finish()
}

/// A child's schema is in another file, so this needs the whole project.
pub fn child_data_warnings(definitions: &[Definition]) -> Vec<Mistake> {
    let mut warnings = Vec::new();
    for definition in definitions.iter().filter(|each| {
        each.case_type
            .steps
            .values()
            .any(|step| step.child_type().is_some())
    }) {
        let mut walk = Walk::new(&definition.case_type);
        for (name, step) in &definition.case_type.steps {
            let mut types = definitions.iter().map(|each| &each.case_type);
            let child = types.find(|each| Some(&*each.name) == step.child_type());
            if let Some((child, data)) =
                child.zip(step.as_peer_step().and_then(|step| step.data.as_ref()))
            {
                let scope = walk.scope_of_step(name, step);
                walk.written(
                    &place(&["steps", name, "data"]),
                    data,
                    &scope,
                    &child.data.schema,
                );
            }
        }
        warnings.extend(definition.file.place(walk.finish(), Severity::Warning));
    }
    warnings
}

fn place(keys: &[&str]) -> Vec<String> {
    keys.iter().map(|key| (*key).to_owned()).collect()
}

fn below(parent: &[String], keys: &[&str]) -> Vec<String> {
    [parent, &place(keys)].concat()
}

impl<'a> Walk<'a> {
    fn new(case_type: &'a CaseType) -> Self {
        Self {
            case_type,
            common: common_scope(case_type),
            presence: Presence::of(case_type),
            findings: Vec::new(),
        }
    }

    /// An action is gone through once for each state that it starts from.
    fn finish(self) -> Vec<Finding> {
        self.findings
            .into_iter()
            .unique_by(|finding| (finding.path.clone(), finding.message.clone()))
            .collect()
    }

    fn scope(&self, present: Option<Present>) -> Scope {
        Scope {
            present,
            ..self.common.clone()
        }
    }

    fn way(&mut self, state: Option<&str>, trigger: Trigger, outcomes: &Outcomes) {
        let case_type = self.case_type;
        let present = state.map_or(Some(Present::new()), |state| self.presence.in_all([state]));
        let start = with_trigger(self.scope(present), case_type, trigger);
        let path = trigger.path(state);
        if let (Some(action), Some((_, section))) =
            (action_of(case_type, trigger), path.split_last())
        {
            self.checks_of_action(section, action, start.clone());
        }
        let guarded = |index: usize| {
            let mut scope = start.clone();
            if let Some(present) = &mut scope.present {
                present.extend(guarded_before(case_type, trigger, outcomes, index));
            }
            scope
        };
        let mut before_condition = action_of(case_type, trigger)
            .into_iter()
            .flat_map(|action| &action.require)
            .fold(start.clone(), |scope, each| {
                scope.assuming(each.that.tree(), true)
            });
        for (index, outcome) in outcomes.0.iter().enumerate() {
            let at = below(&path, &[&index.to_string()]);
            if let Some(condition) = &outcome.condition {
                self.condition(&below(&at, &["if"]), condition, &before_condition);
                before_condition = before_condition.assuming(condition.tree(), false);
            }
            self.outcome(&at, trigger, outcome, guarded(index));
        }
    }

    fn checks_of_action(&mut self, at: &[String], action: &Action, mut scope: Scope) {
        for (index, requirement) in action.require.iter().enumerate() {
            self.condition(
                &below(at, &["require", &index.to_string(), "that"]),
                &requirement.that,
                &scope,
            );
            scope = scope.assuming(requirement.that.tree(), true);
        }
        let gates = &self.case_type.gates;
        for (name, gate) in action
            .gates
            .iter()
            .filter_map(|name| gates.get_key_value(name))
        {
            self.condition(&place(&["gates", name, "pass"]), &gate.pass, &scope);
            let key = if gate.get.is_some() { "get" } else { "post" };
            for expression in gate.path().iter().flat_map(|path| path.expressions()) {
                self.expression(&place(&["gates", name, key]), expression, &scope);
            }
            self.templates(&place(&["gates", name, "body"]), &gate.body, &scope);
        }
    }

    fn outcome(&mut self, at: &[String], trigger: Trigger, outcome: &Outcome, mut scope: Scope) {
        if let Some(patch) = &outcome.set {
            self.template(&below(at, &["set"]), patch, &scope);
            self.written(
                &below(at, &["set"]),
                patch,
                &scope,
                &self.case_type.data.schema,
            );
        }
        if trigger == Trigger::Action(CREATE) {
            self.check_required_are_set(at, outcome);
        }
        // The later keys see the new data.
        if let Some(present) = &mut scope.present {
            apply_set(self.case_type, trigger, outcome, present);
        }
        if let Some(assign) = &outcome.assign {
            let shape = self.template(&below(at, &["assign"]), assign, &scope);
            self.expect(
                &below(at, &["assign"]),
                &shape,
                shape.is_text() || matches!(shape, Shape::Record(_)),
                "someone's id",
            );
        }
        for (name, length) in &outcome.extend {
            let shape = self.template(&below(at, &["extend", name]), length, &scope);
            self.expect(
                &below(at, &["extend", name]),
                &shape,
                shape.is_text(),
                "a duration such as `${input.days} days`",
            );
        }
        for (kind, data) in &outcome.emit {
            self.template(&below(at, &["emit", kind]), data, &scope);
        }
        for (step, with) in outcome.start.handed() {
            self.template(&below(at, &["start", step, "with"]), with, &scope);
        }
        self.templates(&below(at, &["tell"]), &outcome.tell, &scope);
    }

    fn check_required_are_set(&mut self, at: &[String], outcome: &Outcome) {
        let schema = &self.case_type.data.schema.json;
        let set = outcome
            .set
            .iter()
            .flat_map(Template::leaves)
            .map(|(field, _)| field)
            .collect_vec();
        for name in schema["required"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(Value::as_str)
        {
            let field = &schema["properties"][name];
            let is_set = set
                .iter()
                .any(|path| path.first().is_none_or(|first| first == name));
            if field["readOnly"] == true && field.get("default").is_none() && !is_set {
                self.findings.push(Finding::new(at, format!("`{name}` is required and `readOnly`, and this does not set it, so no case can be opened")));
            }
        }
    }

    /// Within the step, where it has its `item` and its `if` holds.
    fn scope_of_step(&self, name: &str, step: &Step) -> Scope {
        let mut scope = self
            .scope(self.presence.at_start_of_step.get(name).cloned())
            .with("with", handed_to(self.case_type, name));
        if let Some(each) = &step.each {
            let item = shape_of(&mut Inference::default(), &each.items, &scope).item();
            scope = scope.with("item", item);
        }
        step.condition.iter().fold(scope, |scope, condition| {
            scope.assuming(condition.tree(), true)
        })
    }

    fn step(&mut self, name: &str, step: &Step) {
        let (at, scope) = (place(&["steps", name]), self.scope_of_step(name, step));
        let at_start = Scope {
            present: self.presence.at_start_of_step.get(name).cloned(),
            ..scope.clone()
        };
        if let Some(each) = &step.each {
            let list = self.template(&below(&at, &["each"]), &each.items, &at_start);
            self.expect(
                &below(&at, &["each"]),
                &list,
                matches!(list, Shape::List(_)),
                "a list",
            );
            let key = self.template(&below(&at, &["key"]), &each.key, &scope);
            self.expect(
                &below(&at, &["key"]),
                &key,
                key.is_text() || key.is_number(),
                "text or a number",
            );
        }
        if let Some(condition) = &step.condition {
            self.condition(&below(&at, &["if"]), condition, &at_start);
        }
        for (key, url) in step.urls() {
            for expression in url.expressions() {
                self.expression(&below(&at, &[key]), expression, &scope);
            }
        }
        self.templates(
            &below(&at, &["task", "assignee"]),
            step.task().and_then(|task| task.assignee.as_ref()),
            &scope,
        );
        let key = if step.is_mail() { "mail" } else { "data" };
        self.templates(
            &below(&at, &[key]),
            step.as_peer_step().and_then(|step| step.data.as_ref()),
            &scope,
        );
    }

    fn sections(&mut self) {
        let case_type = self.case_type;
        let anywhere = self.scope(
            self.presence
                .in_all(case_type.states.keys().map(|name| name.as_str())),
        );
        self.templates(&place(&["publish"]), &case_type.publish, &anywhere);
        for (name, state) in &case_type.states {
            let scope = self.scope(self.presence.in_all([name.as_str()]));
            self.date(
                &["states", name, "timeout", "since"],
                state
                    .timeout
                    .as_ref()
                    .and_then(|timeout| timeout.since.as_ref()),
                &scope,
            );
            self.date(
                &["states", name, "remind", "since"],
                state
                    .remind
                    .as_ref()
                    .and_then(|remind| remind.since.as_ref()),
                &scope,
            );
        }
        for (name, deadline) in &case_type.deadlines {
            let scope = self.scope(
                self.presence
                    .in_all(deadline.runs_in.iter().map(|state| state.as_str())),
            );
            self.date(
                &["deadlines", name, "since"],
                deadline.since.as_ref(),
                &scope,
            );
            self.date(
                &["deadlines", name, "before"],
                deadline.before.as_ref(),
                &scope,
            );
            if let Within::Computed(within) = &deadline.within {
                let (at, shape) = (
                    place(&["deadlines", name, "within"]),
                    self.template(&place(&["deadlines", name, "within"]), within, &scope),
                );
                self.expect(
                    &at,
                    &shape,
                    shape.is_text(),
                    "a duration such as `${data.weeks} weeks`",
                );
            }
        }
    }

    fn date(&mut self, keys: &[&str], template: Option<&Template>, scope: &Scope) {
        if let Some(template) = template {
            let shape = self.template(&place(keys), template, scope);
            let is_free_text = matches!(shape, Shape::Text | Shape::Choice(_))
                && template.copied_path().is_some_and(|path| path[0] == "data");
            self.expect(
                &place(keys),
                &shape,
                (shape.is_text() && !is_free_text) || shape == Shape::Time,
                "a date or a time; a field needs `format: date` or `date-time`",
            );
        }
    }

    fn expect(&mut self, at: &[String], shape: &Shape, fits: bool, wanted: &str) {
        if shape.is_known() && !fits {
            self.findings.push(Finding::new(
                at,
                format!("this gives {shape}, where it takes {wanted}"),
            ));
        }
    }

    fn keep(&mut self, at: &[String], inference: Inference) {
        self.findings.extend(
            inference
                .findings
                .into_iter()
                .map(|finding| finding.below(at)),
        );
    }

    fn condition(&mut self, at: &[String], condition: &Expression, scope: &Scope) {
        let mut inference = Inference::default();
        inference.condition(condition.tree(), scope);
        self.keep(at, inference);
    }

    fn expression(&mut self, at: &[String], expression: &Expression, scope: &Scope) {
        let mut inference = Inference::default();
        inference.shape_of(expression.tree(), scope);
        self.keep(at, inference);
    }

    fn templates<'t>(
        &mut self,
        at: &[String],
        templates: impl IntoIterator<Item = &'t Template>,
        scope: &Scope,
    ) {
        for template in templates {
            self.template(at, template, scope);
        }
    }

    fn template(&mut self, at: &[String], template: &Template, scope: &Scope) -> Shape {
        for (field, value) in template.leaves() {
            let mut inference = Inference::default();
            shape_of(&mut inference, value, scope);
            self.keep(&[at, &field].concat(), inference);
        }
        shape_of(&mut Inference::default(), template, scope)
    }

    /// Compares each value of a patch with the field that it goes into.
    fn written(&mut self, at: &[String], patch: &Template, scope: &Scope, schema: &Schema) {
        let whole = Shape::of_schema(schema);
        for (field, value) in patch.leaves() {
            let target = field
                .iter()
                .fold(whole.clone(), |shape, name| shape.field(name));
            let mut inference = Inference::default();
            let source = value.copied_path().and_then(|path| scope.field_at(path));
            if let Some((source, target)) = source.zip(whole.field_at(&field)) {
                check_range(&mut inference, &source, target);
            }
            match value {
                Template::Literal(literal) => inference
                    .findings
                    .extend(misfit_of_literal(schema, &field, literal)),
                _ => check_fits(
                    &mut inference,
                    &shape_of(&mut Inference::default(), value, scope),
                    &target,
                ),
            }
            self.keep(&[at, &field].concat(), inference);
        }
    }
}
