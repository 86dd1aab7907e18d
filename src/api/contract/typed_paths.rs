//! A copy of the main operations for each case type, with its own schemas in place of "any object".

use itertools::Itertools;
use serde_json::{Value, json};

use super::{Versions, component};
use crate::case::Rights;
use crate::definition::{CaseType, InputSchema, Protection, Text};
use crate::message::any_of;

use crate::view::Mask;

const CASES: &str = "/v1/cases/{type}";

/// Each type comes with the most that the document's reader may do with its cases.
pub fn added_to<'a>(
    mut document: Value,
    types: impl Iterator<Item = (&'a Versions, &'a Option<Rights>)>,
) -> Value {
    for (versions, rights) in types {
        let Some(newest) = versions.last() else {
            continue;
        };
        let mut writer = TypeWriter {
            document: &mut document,
            versions,
            newest,
            mask: Mask::or_public(newest, rights.as_ref()),
        };
        writer.add_schemas();
        writer.add_paths();
        let tag = json!({"name": newest.name, "description": newest.title.as_deref().unwrap_or(&newest.name)});
        if let Some(tags) = document["tags"].as_array_mut() {
            tags.push(tag);
        }
    }
    document
}

/// Writes one case type's schemas and paths into the document.
/// Cases of every stored version can be read and acted on, so a schema here is for any of them.
struct TypeWriter<'a> {
    document: &'a mut Value,
    versions: &'a Versions,
    newest: &'a CaseType,
    /// What is hidden is the same in every version.
    mask: Mask<'a>,
}

impl TypeWriter<'_> {
    fn add_schemas(&mut self) {
        let mask = self.mask;
        let reader = &|protection: &Protection| mask.may_read(protection);
        let states: Vec<&str> = self
            .versions
            .iter()
            .flat_map(|version| version.states.keys())
            .map(|state| mask.state(state))
            .unique()
            .collect();
        let data = self.across_versions("Data", |version| Some(version.data.outward(reader)));
        let case = [
            ("type", json!({"const": self.newest.name})),
            ("state", json!({"type": "string", "enum": states})),
            ("data", data),
        ];
        let case = self.specialised("Case", &case);
        self.specialised("Answer", &[("case", case.clone())]);
        self.specialised(
            "Page_Case",
            &[("items", json!({"type": "array", "items": case}))],
        );
        let name = self.name("CaseWithLookups");
        self.document["components"]["schemas"][name] =
            json!({"allOf": [case, {"$ref": "#/components/schemas/Included"}]});
        let name = self.name("NewData");
        let data = component(self.document, &name, self.newest.data.inward(reader));
        self.specialised("NewCase", &[("data", data)]);
    }

    fn add_paths(&mut self) {
        let Self {
            versions,
            newest,
            mask,
            ..
        } = *self;
        let mut filters = Vec::new();
        for field in &newest.search {
            if !mask.can_filter_by(field) {
                continue;
            }
            for bound in ["", ".gte", ".lte"] {
                let name = format!("data.{field}{bound}");
                filters.push(json!({"name": name, "in": "query", "schema": {"type": "string"}}));
            }
        }
        if let Some(parameters) = self.copy("", "get", None)["parameters"].as_array_mut() {
            parameters.extend(filters);
        }
        if newest.create.is_some() {
            self.copy("", "post", None);
        }
        self.copy("/{case}", "get", None);
        self.copy("/{case}/status", "get", None);
        for name in versions
            .iter()
            .flat_map(|version| {
                version
                    .actions
                    .keys()
                    .filter(|name| mask.for_version(version).shows_action(name))
            })
            .unique()
        {
            self.command("/{case}/actions/{action}", ("action", name), |version| {
                version
                    .actions
                    .get(name)
                    .map(|action| (&action.title, &action.input))
            });
        }
        for name in versions
            .iter()
            .flat_map(|version| version.tasks())
            .map(|(name, _)| name)
            .unique()
        {
            self.command("/{case}/tasks/{step}", ("step", name), |version| {
                version
                    .steps
                    .get(name)
                    .and_then(|step| Some((&step.title, &step.task()?.input)))
            });
        }
    }

    /// Adds the operation for one action or task. `find` gives its title and input in a version that has it.
    fn command(
        &mut self,
        path: &str,
        (parameter, name): (&str, &str),
        find: impl Fn(&CaseType) -> Option<(&Option<Text>, &Option<InputSchema>)>,
    ) {
        let found: Vec<_> = self
            .versions
            .iter()
            .filter_map(|version| find(version))
            .collect();
        let title = found
            .last()
            .and_then(|(title, _)| title.as_deref())
            .unwrap_or(name);
        let is_required = found.iter().all(|(_, input)| {
            input
                .as_ref()
                .is_some_and(|input| !input.0.errors(&json!({})).is_empty())
        });
        let mask = self.mask;
        let schema = self.across_versions(&format!("{parameter}.{name}"), |version| {
            Some(match find(version)?.1 {
                Some(input) => mask.input_schema(name, input).into_owned(),
                None => InputSchema::json(&None),
            })
        });
        let operation = self.copy(path, "post", Some((parameter, name)));
        operation["summary"] = title.into();
        operation["requestBody"] =
            json!({"required": is_required, "content": {"application/json": {"schema": schema}}});
    }

    /// Adds a copy of a generic operation, with the type and perhaps one more path parameter filled in.
    fn copy(&mut self, below: &str, method: &str, filled: Option<(&str, &str)>) -> &mut Value {
        let mut path = format!("{CASES}{below}");
        let mut operation = self.document["paths"][&path][method].clone();
        for (parameter, value) in [("type", &*self.newest.name)].into_iter().chain(filled) {
            path = path.replace(&format!("{{{parameter}}}"), value);
            if let Some(parameters) = operation["parameters"].as_array_mut() {
                parameters.retain(|each| each["name"] != parameter);
            }
        }
        let id = operation["operationId"]
            .as_str()
            .into_iter()
            .chain(filled.map(|(_, name)| name))
            .join(".");
        operation["operationId"] = self.name(&id).into();
        operation["tags"] = json!([self.newest.name]);
        self.point_at_own_schemas(&mut operation);
        let place = &mut self.document["paths"][path][method];
        *place = operation;
        place
    }

    /// Replaces each reference to a generic schema by one to this type's own, where it has one.
    fn point_at_own_schemas(&self, part: &mut Value) {
        if let Some(target) = part["$ref"].as_str() {
            let own = self.name(target.rsplit('/').next().unwrap_or_default());
            if self.document["components"]["schemas"].get(&own).is_some() {
                part["$ref"] = format!("#/components/schemas/{own}").into();
            }
        } else if let Some(fields) = part.as_object_mut() {
            for field in fields.values_mut() {
                self.point_at_own_schemas(field);
            }
        }
    }

    /// Stores a copy of a generic schema with these properties replaced, and gives a reference to it.
    fn specialised(&mut self, generic: &str, properties: &[(&str, Value)]) -> Value {
        let name = self.name(generic);
        let mut schema = self.document["components"]["schemas"][generic].clone();
        for (property, own) in properties {
            schema["properties"][property] = own.clone();
        }
        self.document["components"]["schemas"][&name] = schema;
        json!({"$ref": format!("#/components/schemas/{name}")})
    }

    /// A schema that fits any stored version. The newest variant gets the plain name, and each
    /// older one that differs gets its version as a suffix.
    fn across_versions(
        &mut self,
        name: &str,
        schema_of: impl Fn(&CaseType) -> Option<Value>,
    ) -> Value {
        let name = self.name(name);
        let variants = self
            .versions
            .iter()
            .rev()
            .filter_map(|version| Some((version.version, schema_of(version)?)))
            .unique_by(|(_, schema)| schema.clone());
        let mut references = Vec::new();
        for (version, schema) in variants {
            let name = if references.is_empty() {
                name.clone()
            } else {
                format!("{name}.v{version}")
            };
            references.push(component(self.document, &name, schema));
        }
        any_of(references)
    }

    fn name(&self, generic: &str) -> String {
        format!("{}.{generic}", self.newest.name)
    }
}
