//! Outcomes, and the expressions in them and elsewhere.

use itertools::Itertools;

use super::Check;
use crate::calendar::Period;
use crate::definition::{Outcome, Outcomes, PREVIOUS};
use crate::expr::{Expression, Template, UrlTemplate, numbers};
use crate::names::StateName;

const EVERYWHERE: &[&str] = &[
    "data",
    "case",
    "steps",
    "deadlines",
    "documents",
    "links",
    "settings",
    "now",
];

impl Check<'_> {
    pub(super) fn outcomes(&mut self, key: &str, outcomes: Option<&Outcomes>, variables: &[&str]) {
        let Some(Outcomes(list)) = outcomes else {
            return;
        };
        self.at(key, |check| {
            check.require(
                !list.is_empty(),
                "a list of outcomes cannot be empty; `{}` changes nothing",
            )
        });
        let mut remaining = list.len();
        self.items(key, list, |check, outcome| {
            remaining -= 1;
            check.require(
                remaining > 0 || outcome.condition.is_none(),
                "a list of outcomes ends with one without `if`",
            );
            check.require(
                remaining == 0 || outcome.condition.is_some(),
                "without `if`, the outcomes after this one are never taken",
            );
            check.outcome(outcome, variables);
        });
    }

    /// For what opens a case.
    pub(super) fn must_open<'o>(&mut self, outcomes: impl Iterator<Item = &'o Outcomes>) {
        let outcomes = outcomes.flat_map(|outcomes| &outcomes.0).collect_vec();
        let first_states = outcomes
            .iter()
            .filter_map(|outcome| self.case_type.states.get(outcome.to.as_deref()?));
        let mut at_once = first_states.filter_map(|state| state.next.as_ref()?.0.first());
        let goes_back =
            at_once.any(|next| next.condition.is_none() && next.to.as_deref() == Some(PREVIOUS));
        self.require(
            !goes_back,
            "the first state's `next` leads to `previous`, which a new case does not have",
        );
        let opens = outcomes
            .iter()
            .all(|outcome| outcome.to.as_ref().is_some_and(|to| to != PREVIOUS));
        self.require(
            opens,
            "every outcome of `create` needs `to`, the case's first state",
        );
    }

    fn outcome(&mut self, outcome: &Outcome, variables: &[&str]) {
        let case_type = self.case_type;
        self.condition("if", outcome.condition.as_ref(), variables);
        let sets_fields = !matches!(outcome.set, Some(Template::Literal(_) | Template::List(_)));
        self.at("set", |check| {
            check.require(sets_fields, "`set` takes fields with their values")
        });
        self.template("set", &outcome.set, variables);
        if let Some(patch) = &outcome.set {
            self.at("set", |check| check.written(patch, &[]));
        }
        self.template("assign", &outcome.assign, variables);
        if let Some(assign) = &outcome.assign {
            self.at("assign", |check| check.assignment(assign));
        }
        self.each("extend", &outcome.extend, |check, deadline, length| {
            check.known(
                "deadline",
                deadline,
                case_type.deadlines.keys().map(String::as_str),
            );
            check.expressions(length, variables);
            if let Template::Literal(text) = length
                && let Err(mistake) = Period::try_from(
                    text.as_str()
                        .map_or_else(|| text.to_string(), str::to_owned),
                )
            {
                check.report(&mistake);
            }
        });
        self.each("emit", &outcome.emit, |check, event_type, data| {
            check.event_type(event_type);
            check.require(
                !event_type.starts_with("case."),
                "types that start with `case.` are casework's own",
            );
            check.expressions(data, variables);
        });
        self.template("tell", &outcome.tell, variables);
        let tells_text = !matches!(outcome.tell, Some(Template::Object(_) | Template::List(_)));
        self.at("tell", |check| {
            check.require(tells_text, "`tell` takes text")
        });
        self.all_known("undo", "step", &outcome.undo, &case_type.steps);
        self.all_known("keep", "step", &outcome.keep, &case_type.steps);
        self.items("keep", &outcome.keep, |check, name| {
            check.require(
                !outcome.undo.contains(name),
                "this outcome undoes that step",
            )
        });
        self.items("undo", &outcome.undo, |check, name| {
            check.require(
                case_type
                    .steps
                    .get(name)
                    .is_none_or(|step| step.undo().is_some()),
                "this step has no `undo`",
            );
        });
        for (step, with) in outcome.start.handed() {
            self.at("start", |check| {
                check.at(step, |check| check.handed(with, variables))
            });
        }
        let started = outcome.start.steps().cloned().collect_vec();
        self.all_known("start", "step", &started, &case_type.steps);
        self.items("start", &started, |check, name| {
            let can_start = case_type.steps.get(name).is_none_or(|step| !step.is_reaction());
            check.require(
                can_start,
                "a reaction starts with its state's fact; `start` takes a `request`, `post`, `mail`, `task` or `case`",
            );
        });
        if let Some(to) = outcome.to.as_ref().filter(|to| *to != PREVIOUS) {
            self.at("to", |check| {
                check.known("state", to, case_type.states.keys().map(StateName::as_str))
            });
        }
    }

    fn handed(&mut self, with: &Template, variables: &[&str]) {
        self.at("with", |check| {
            check.require(
                matches!(with, Template::Object(_)),
                "`with` takes names with their values",
            );
            check.expressions(with, variables);
        });
    }

    /// For `with.NAME` within a step.
    pub(super) fn read_handed(&mut self, name: &str) {
        let step = self.path.get(1).cloned();
        let outcomes = self.case_type.outcomes().flat_map(|outcomes| &outcomes.0);
        let handed = outcomes
            .flat_map(|outcome| outcome.start.handed())
            .filter(|(to, _)| Some(*to) == step.as_ref());
        let names = handed.flat_map(|(_, with)| match with {
            Template::Object(fields) => fields.as_slice(),
            _ => &[],
        });
        self.known(
            "value that a `start` hands this step",
            name,
            names.map(|(name, _)| name.as_str()).unique(),
        );
    }

    pub(super) fn condition(
        &mut self,
        key: &str,
        condition: Option<&Expression>,
        variables: &[&str],
    ) {
        if let Some(condition) = condition {
            self.at(key, |check| check.expression(condition, variables));
        }
    }

    pub(super) fn url(&mut self, key: &str, url: Option<&UrlTemplate>, variables: &[&str]) {
        for expression in url.into_iter().flat_map(|url| url.expressions()) {
            self.at(key, |check| check.expression(expression, variables));
        }
    }

    pub(super) fn template(&mut self, key: &str, template: &Option<Template>, variables: &[&str]) {
        if let Some(template) = template {
            self.at(key, |check| check.expressions(template, variables));
        }
    }

    /// For a template that is rendered where there is no case.
    pub(super) fn reads_only(&mut self, template: &Template, variable: &str) {
        for used in template
            .expressions()
            .into_iter()
            .flat_map(Expression::variables)
        {
            self.known("variable at this place", used, [variable].into_iter());
        }
        self.require(
            !template
                .expressions()
                .iter()
                .any(|each| each.needs_calendar()),
            "there is no case at this place, and so no calendar",
        );
    }

    pub(super) fn expressions(&mut self, template: &Template, variables: &[&str]) {
        if let Template::Object(fields) = template {
            for (name, field) in fields {
                self.at(name, |check| check.expressions(field, variables));
            }
        } else {
            for expression in template.expressions() {
                self.expression(expression, variables);
            }
        }
    }

    fn expression(&mut self, expression: &Expression, variables: &[&str]) {
        for number in numbers::find_inexact(expression.source().as_bytes()) {
            let digits = &expression.source()[number];
            self.require(false, &format!("the number {digits} {}", numbers::INEXACT));
        }
        for variable in expression.variables().unique() {
            self.known(
                "variable at this place",
                variable,
                EVERYWHERE.iter().chain(variables).copied(),
            );
        }
        for path in expression.paths().iter().unique() {
            self.read(path);
        }
    }
}
