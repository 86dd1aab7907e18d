//! What of a case type's data and states a caller may see. Views, forms, filters and exports all go by this.

use std::borrow::Cow;

use serde_json::Value;

use crate::case::{Rights, Visibility};
use crate::definition::{
    CREATE, CaseType, FromStates, InputSchema, ProtectedFields, Protection, Read, Source, Text,
};
use crate::expr::json::{pointer, pointer_to};

#[derive(Clone, Copy)]
pub struct Mask<'a> {
    case_type: &'a CaseType,
    /// Absent for the public.
    rights: Option<&'a Rights>,
}

impl<'a> Mask<'a> {
    pub fn new(case_type: &'a CaseType, rights: &'a Rights) -> Self {
        Self::or_public(case_type, Some(rights))
    }

    /// Without rights, it shows what anyone may know of the type, as the OpenAPI document does.
    pub fn or_public(case_type: &'a CaseType, rights: Option<&'a Rights>) -> Self {
        Self { case_type, rights }
    }

    fn language(self) -> &'a str {
        self.case_type
            .language_for(self.rights.map_or(&[], |rights| &rights.actor().languages))
    }

    /// In the caller's language.
    pub fn text(self, text: &Text) -> &str {
        text.in_language(self.language())
    }

    pub fn title<'t>(self, title: &'t Option<Text>, name: &'t str) -> &'t str {
        title.as_ref().map_or(name, |title| self.text(title))
    }

    /// What the gate says when it refuses. The history has that in the type's first language.
    pub(super) fn refusal_of_gate(self, gate: &str) -> Option<&'a str> {
        Some(self.text(&self.case_type.gates.get(gate)?.otherwise))
    }

    /// The same for another version of the type.
    pub fn for_version(self, case_type: &'a CaseType) -> Self {
        Self { case_type, ..self }
    }

    /// Whether the caller sees how the office works on a case: steps, peers, attention and the names of staff.
    pub fn is_staff_view(self) -> bool {
        self.rights
            .is_some_and(|rights| rights.visibility() == Visibility::All)
    }

    /// Whether the caller also sees what the office has gathered: notes, lookups, and others' inputs and results.
    pub fn shows_file(self) -> bool {
        self.rights.is_some_and(Rights::is_staff)
    }

    /// Whether the caller reads the shared notes. Only an operator who has no role on the case does not.
    pub fn shows_conversation(self) -> bool {
        self.rights
            .is_some_and(|rights| !rights.is_operator_alone())
    }

    /// Whether nothing of the data, the inputs or the results is hidden.
    pub fn shows_everything(self) -> bool {
        self.shows_file() && self.case_type.protections().all(|each| self.may_read(each))
    }

    fn shows_no_data(self) -> bool {
        self.rights.is_some_and(Rights::is_operator_alone)
    }

    pub fn may_read(self, protection: &Protection) -> bool {
        self.rights
            .map_or(protection.is_none(), |rights| rights.may_read(protection))
    }

    fn passes_restriction(self, protection: &Protection) -> bool {
        self.rights.map_or(protection.readers.is_none(), |rights| {
            rights.passes_restriction(protection)
        })
    }

    fn protected(self) -> &'a ProtectedFields {
        self.case_type.data.protected()
    }

    pub fn hides_data(self) -> bool {
        self.shows_no_data() || self.protected().hides_any(&|each| self.may_read(each))
    }

    /// Whether the caller may know of the field at this JSON Pointer.
    pub fn shows(self, pointer: &str) -> bool {
        // An operator must learn which field does not fit its schema, though not its value.
        self.shows_no_data() || self.protected().shows(pointer, &|each| self.may_read(each))
    }

    pub fn shows_field(self, field: &str) -> bool {
        self.shows(&pointer("", field))
    }

    pub fn shows_all_of(self, pointer: &str) -> bool {
        !self.shows_no_data()
            && self
                .protected()
                .shows_all_of(pointer, &|each| self.may_read(each))
    }

    /// A filter matches any part of a field, so the caller must see all of it.
    pub fn can_filter_by(self, field: &str) -> bool {
        self.shows_all_of(&pointer("", field))
    }

    /// An operator's job may pick cases by, and change, any value that `x-read` does not keep from them.
    pub fn can_repair(self, pointer: &str) -> bool {
        self.protected()
            .shows_all_of(pointer, &|each| self.passes_restriction(each))
    }

    /// Whether no `x-read` keeps the caller from what an expression reads.
    pub fn passes_restrictions_on(self, read: &Read) -> bool {
        match read.source {
            Source::Data => self.can_repair(&pointer_to(read.path)),
            Source::Given(name) => self.shows_all_given(name, &pointer_to(read.path)),
        }
    }

    pub fn data<'v>(self, mut data: Cow<'v, Value>) -> Cow<'v, Value> {
        if self.shows_no_data() {
            return Cow::Owned(Value::Object(Default::default()));
        }
        if self.hides_data() {
            self.protected()
                .remove_from(data.to_mut(), &|each| self.may_read(each));
        }
        data
    }

    /// The input of the action or task, or the result of the step, that has this name. That of `create` is data.
    pub fn given<'v>(self, name: &str, mut value: Cow<'v, Value>) -> Cow<'v, Value> {
        if name == CREATE {
            return self.data(value);
        }
        let reader = &|each: &Protection| self.passes_restriction(each);
        if let Some(restrictions) = self.case_type.restricted_inputs.on(name)
            && restrictions.shown.hides_any(reader)
        {
            restrictions.shown.remove_from(value.to_mut(), reader);
        }
        value
    }

    pub fn shows_all_given(self, name: &str, pointer: &str) -> bool {
        let restrictions = self.case_type.restricted_inputs.on(name);
        restrictions.is_none_or(|each| {
            each.shown
                .shows_all_of(pointer, &|each| self.passes_restriction(each))
        })
    }

    pub fn data_schema(self) -> Value {
        let schema = self.case_type.data.seen_by(&|each| self.may_read(each));
        self.case_type
            .translated(Cow::Owned(schema), self.language())
            .into_owned()
    }

    /// The schema of what the caller may supply to the action or task that has this name.
    pub fn input_schema(self, name: &str, InputSchema(schema): &'a InputSchema) -> Cow<'a, Value> {
        let schema = match self.case_type.restricted_inputs.on(name) {
            Some(restrictions) => Cow::Owned(
                restrictions
                    .supplied
                    .redact(&schema.json, &|each| self.passes_restriction(each)),
            ),
            None => Cow::Borrowed(&schema.json),
        };
        self.case_type.translated(schema, self.language())
    }

    /// The state that the caller sees while a case is in this one.
    pub fn state(self, state: &'a str) -> &'a str {
        if self.is_staff_view() {
            state
        } else {
            self.case_type.shown_state(state)
        }
    }

    pub fn shows_state(self, state: &'a str) -> bool {
        self.state(state) == state
    }

    /// Whether the caller may know of the action. One that leads into or out of a hidden state would tell of that
    /// state, unless it is for an `own` role.
    pub fn shows_action(self, name: &str) -> bool {
        let Some(action) = self.case_type.actions.get(name) else {
            return false;
        };
        let named = self.case_type.states.keys().map(|state| state.as_str());
        let from = named.filter(|state| FromStates::lists_state(&action.from, state));
        let mut touched = from.chain(action.outcomes().flat_map(|outcomes| outcomes.targets()));
        let is_for_own_role = || {
            self.case_type
                .access
                .own
                .iter()
                .any(|grant| action.roles.contains(&grant.role))
        };
        touched.all(|state| self.shows_state(state)) || is_for_own_role()
    }
}

/// The shape of a value that may not be read: each scalar's type, and of a list only its first item.
pub fn outline(value: &Value) -> Value {
    match value {
        Value::Object(fields) => fields
            .iter()
            .map(|(name, field)| (name, outline(field)))
            .collect(),
        Value::Array(items) => items.iter().take(1).map(outline).collect(),
        Value::String(_) => "(text)".into(),
        Value::Number(_) => "(number)".into(),
        Value::Bool(_) => "(boolean)".into(),
        Value::Null => Value::Null,
    }
}
