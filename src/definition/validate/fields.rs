//! The fields that expressions read and that `set` writes.

use super::Check;
use crate::definition::Schema;
use crate::expr::Template;

const CASE: &[&str] = &[
    "id",
    "number",
    "tenant",
    "reference",
    "state",
    "createdBy",
    "createdAt",
    "assignee",
    "team",
];

impl Check<'_> {
    /// `path` is a variable and the fields selected from it.
    pub(super) fn read(&mut self, path: &[String]) {
        let case_type = self.case_type;
        let path: Vec<&str> = path.iter().map(String::as_str).collect();
        match path.as_slice() {
            ["steps", name, ..] => {
                self.known("step", name, case_type.steps.keys().map(String::as_str))
            }
            ["gates", name, ..] => {
                self.known("gate", name, case_type.gates.keys().map(String::as_str))
            }
            ["deadlines", name, ..] => self.known(
                "deadline",
                name,
                case_type.deadlines.keys().map(String::as_str),
            ),
            ["settings", name, ..] => self.known(
                "setting",
                name,
                case_type.settings.keys().map(String::as_str),
            ),
            ["with", name, ..] => self.read_handed(name),
            ["links", name, ..] => drop(self.link_name(name)),
            ["item", below @ ..] => self.read_item(below),
            ["data", below @ ..] => self.declared("data", Some(&case_type.data.schema), below),
            ["input", below @ ..] => self.declared("input", self.given(), below),
            ["event", "data", below @ ..] => self.declared("event.data", self.given(), below),
            _ => {}
        }
        let (field, fields): (_, &[&str]) = match path.as_slice() {
            ["steps", name, field, ..]
                if case_type
                    .steps
                    .get(*name)
                    .is_some_and(|step| step.each.is_some()) =>
            {
                (field, &["status", "items"])
            }
            ["steps", name, "result", below @ ..] => {
                let input = case_type
                    .steps
                    .get(*name)
                    .and_then(|step| step.task()?.input.as_ref());
                return self.declared("result", input.map(|input| &input.0), below);
            }
            ["case", field, ..] => (field, CASE),
            ["actor", field, ..] => (field, &["id", "roles", "claims"]),
            ["event", field, ..] => (
                field,
                &["id", "source", "type", "subject", "time", "data", "case"],
            ),
            ["operation", field, ..] => (field, &["id", "data", "result"]),
            ["steps", _, field, ..] => (field, &["status", "result"]),
            ["deadlines", _, field, ..] => (field, &["status", "dueAt", "extensions"]),
            _ => return,
        };
        self.known("field here", field, fields.iter().copied());
    }

    /// For `item.FIELD` within a step that goes through a list in the data.
    fn read_item(&mut self, below: &[&str]) {
        let case_type = self.case_type;
        let step = self.path.get(1).and_then(|name| case_type.steps.get(name));
        let list = step.and_then(|step| step.each.as_ref()?.items.copied_path());
        if let Some([root, field]) = list
            && root == "data"
            && let Some(items) = case_type.data.about(field, "items")
            && items["additionalProperties"] == false
            && let (Some(declared), Some(name)) = (items["properties"].as_object(), below.first())
        {
            self.known("field in `item`", name, declared.keys().map(String::as_str));
        }
    }

    pub(super) fn data(&mut self) {
        let schema = &self.case_type.data.schema;
        self.data_annotations();
        let required = schema.json["required"]
            .as_array()
            .map_or(&[][..], Vec::as_slice);
        if schema.json["additionalProperties"] == false {
            self.items("required", required, |check, name| {
                check.declared("data", Some(schema), &[name.as_str().unwrap_or_default()])
            });
        }
    }

    /// `at` is the place in the data that the patch is for.
    pub(super) fn written(&mut self, patch: &Template, at: &[&str]) {
        let data = Some(&self.case_type.data.schema);
        if let Template::Object(fields) = patch {
            // Null takes a field out, also one that an earlier version had.
            for (name, field) in fields
                .iter()
                .filter(|(_, field)| !matches!(field, Template::Literal(v) if v.is_null()))
            {
                let below = [at, &[name]].concat();
                self.at(name, |check| {
                    check.declared("data", data, &below);
                    check.written(field, &below);
                });
            }
        } else if patch.copied_path().is_some_and(|path| path == ["input"]) {
            for name in self.given().map(Schema::fields).unwrap_or_default() {
                self.declared("data", data, &[at, &[name]].concat());
            }
        }
    }

    pub(super) fn declared(&mut self, variable: &str, schema: Option<&Schema>, path: &[&str]) {
        if let Some((name, declared)) = schema.and_then(|schema| schema.first_undeclared(path)) {
            self.known(
                &format!("field in `{variable}`"),
                name,
                declared.into_iter(),
            );
        }
    }
}
