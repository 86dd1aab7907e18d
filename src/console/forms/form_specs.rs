//! What can be done from the console. Each form is one POST of the API, with a title and a schema for its fields.

use serde_json::{Value, json};
use uuid::Uuid;

use crate::case::{AttemptStatus, MAX_NOTE_CHARACTERS};
use crate::console::page::{PageError, Section};
use crate::console::session::Session;
use crate::console::{display, urls};
use crate::queries::Explained;
use crate::view::{CaseTypeView, CaseView, StepView, UnsettledAttempt};

/// Where the form of a new case has its links, beside the fields of its data.
pub const LINKS: &str = "$links";

#[derive(Default)]
pub struct FormSpec {
    pub title: String,
    /// A line above the title, such as the number of the case.
    pub subject: String,
    pub section: Section,
    pub schema: Value,
    /// The case's data, for an action. A field's `default` must not put back a value that the case has changed.
    pub current: Value,
    /// The field that is sent as null if it is left empty.
    pub emptied: Option<&'static str>,
    /// Whether the input is a new case's data.
    pub opens_case: bool,

    /// The version of the case that the user saw. The API refuses the command if it has changed since.
    pub version: Option<i64>,
    /// The round of the task that the user saw. The API refuses the command if another has begun since.
    pub operation: Option<Uuid>,
    /// The page that the form is reached from.
    pub back: String,
}

impl FormSpec {
    fn new(title: &str, schema: Value) -> Self {
        Self {
            title: title.into(),
            schema,
            back: "/console".into(),
            ..Self::default()
        }
    }

    /// The form for a path of the API, below `/v1`. `operation` is the item of a task that the user has chosen.
    pub async fn for_path(
        session: &Session,
        path: &[&str],
        operation: Option<Uuid>,
    ) -> Result<Self, PageError> {
        let spec = match path {
            ["cases", type_name] => {
                let reply = session
                    .get(&urls::api_path(&["case-types", type_name]))
                    .await?;
                Some(Self::for_new_case(reply.read()?))
            }
            ["cases", _, "claim-next"] => Some(Self::new("Take the next case", Value::Null)),
            ["cases", type_name, case, command @ ..] => {
                let reply = session
                    .get(&urls::api_path(&["cases", type_name, case]))
                    .await?;
                let case = reply.read()?;
                let case_type = session.get(&urls::api_type_of(&case)).await?;
                Self::for_command(
                    &case,
                    &case_type.read()?,
                    command,
                    &session.actor.id,
                    operation,
                )
            }
            ["ops", "cases", type_name, case, repair @ ..] => {
                let explained = session
                    .get(&urls::api_path(&[
                        "ops", "cases", type_name, case, "explain",
                    ]))
                    .await?;
                Self::for_repair(
                    type_name,
                    case,
                    repair,
                    &explained.read::<Explained>()?.explanation.attempts,
                )
            }
            ["ops", "inbox" | "outbox", "retry"] => Some(Self::for_message("Retry the message")),
            ["ops", "inbox" | "outbox", "discard"] => {
                Some(Self::for_message("Discard the message"))
            }
            ["ops", "webhooks", "retry"] => {
                Some(Self::for_webhook("Send what waits for the webhook now"))
            }
            ["ops", "webhooks", "discard"] => {
                Some(Self::for_webhook("Discard what waits for the webhook"))
            }
            _ => None,
        };
        spec.ok_or_else(|| PageError::not_found("There is no such form."))
    }

    fn for_new_case(case_type: CaseTypeView) -> Self {
        let title = display::type_title(&case_type);
        let mut schema = case_type.data;
        if !case_type.links.is_empty() {
            let mut links = json!({"title": "Number of the related case"});
            for (name, link) in &case_type.links {
                links["properties"][name] = json!({"type": "array", "items": {"type": "string"}, "title": display::in_words(link.title)});
            }
            schema["properties"][LINKS] = links;
        }
        Self {
            opens_case: true,
            subject: "New case".into(),
            ..Self::new(&title, schema)
        }
    }

    fn for_command(
        case: &CaseView,
        case_type: &CaseTypeView,
        command: &[&str],
        user: &str,
        operation: Option<Uuid>,
    ) -> Option<Self> {
        let spec = match command {
            ["actions", name] => {
                let input = case_type
                    .actions
                    .get(name)
                    .and_then(|action| action.input.clone());
                let spec = Self::new(
                    &display::action_title(case_type, name),
                    input.unwrap_or_default(),
                );
                Self {
                    version: Some(case.version),
                    current: Value::clone(&case.data),
                    ..spec
                }
            }
            ["tasks", name] => {
                let input = case_type
                    .tasks
                    .get(name)
                    .and_then(|task| task.input.clone());
                Self::new(
                    &display::task_title(case_type, name),
                    input.unwrap_or_default(),
                )
            }
            ["tasks", _, "claim"] => Self::new("Take this task", Value::Null),
            ["tasks", _, "release"] => Self::new("Release this task", Value::Null),
            ["claim"] => Self::new("Take this case", Value::Null),
            ["release"] => Self::new("Release", Value::Null),
            ["assign"] | ["tasks", _, "assign"] => {
                let assignee = json!({"type": "string", "title": "The colleague's id", "description": "Leave it empty for no one."});
                let schema =
                    json!({"properties": Value::from_iter([("assignee", assignee), reason()])});
                Self {
                    emptied: Some("assignee"),
                    ..Self::new("Assign", schema)
                }
            }
            ["notes"] => {
                let text =
                    json!({"type": "string", "title": "Note", "maxLength": MAX_NOTE_CHARACTERS});
                let mut schema = requiring([("text", text)]);
                schema["properties"]["shared"] =
                    json!({"type": "boolean", "title": "The applicant sees it"});
                Self::new("Add note", schema)
            }
            ["documents", _, "verify"] => Self::new("Verify", Value::Null),
            ["documents" | "notes", _, "withdraw"] => {
                Self::new("Withdraw for good", requiring([reason()]))
            }
            ["packets"] => Self::new("Make a packet", Value::Null),
            _ => return None,
        };
        let task = match command {
            ["tasks", name, ..] => case
                .steps
                .get(name)
                .and_then(|step| open_round(step, user, operation)),
            _ => None,
        };
        Some(Self {
            operation: task.and_then(|task| task.operation_id),
            subject: subject_of(case, task),
            back: urls::case_page(case),
            ..spec
        })
    }

    fn for_repair(
        type_name: &str,
        case: &str,
        repair: &[&str],
        unsettled: &[UnsettledAttempt],
    ) -> Option<Self> {
        let spec = match repair {
            ["attempts", _, "retry"] => Self::new("Retry the step", requiring([reason()])),
            ["attempts", operation, "resolve"] => {
                let attempt = unsettled
                    .iter()
                    .find(|attempt| attempt.operation_id.to_string() == *operation);
                Self::new("Resolve the step", resolution_of(attempt))
            }
            ["timers", "retry"] => Self::new("Retry the timers", requiring([reason()])),
            ["attention", "clear"] => {
                Self::new("Clear the call for attention", requiring([reason()]))
            }
            _ => return None,
        };
        Some(Self {
            subject: case.into(),
            section: Section::Operations,
            back: urls::path(&["console", "ops", "cases", type_name, case]),
            ..spec
        })
    }

    fn for_webhook(title: &str) -> Self {
        let mut schema = requiring([("webhook", json!({"type": "string"})), reason()]);
        schema["properties"]["id"] = json!({"type": "string", "title": "Fact", "description": "Leave it empty for all that wait."});
        Self {
            schema,
            ..Self::for_message(title)
        }
    }

    fn for_message(title: &str) -> Self {
        let id = json!({"type": "string", "title": "Message"});
        Self {
            section: Section::Operations,
            back: Section::Operations.url().into(),
            ..Self::new(title, requiring([("id", id), reason()]))
        }
    }
}

/// Of a task with items, the chosen one, or else the first that is open and that no one else holds.
fn open_round<'v, 'a>(
    step: &'v StepView<'a>,
    user: &str,
    chosen: Option<Uuid>,
) -> Option<&'v StepView<'a>> {
    let Some(items) = &step.items else {
        return Some(step);
    };
    if chosen.is_some() {
        return items.iter().find(|item| item.operation_id == chosen);
    }
    items.iter().find(|item| {
        item.status == AttemptStatus::Pending && item.assignee.is_none_or(|id| id == user)
    })
}

/// Offers only what can be true at the peer. A settled attempt keeps its form, so that a repeat still gets its answer.
fn resolution_of(attempt: Option<&UnsettledAttempt>) -> Value {
    let labels = match attempt {
        Some(attempt) if attempt.in_undo => json!({
         "done": "It still stands. It will not be undone or asked again",
         "undone": "It has been taken back. The step can run again",
        }),
        Some(attempt) if attempt.status == AttemptStatus::Pending => json!({
         "done": "It was done. The case takes this as the answer",
         "failed": "It was not done. The case takes this as a failure",
        }),
        _ => json!({
         "done": "It was done, and stands",
         "failed": "It was never done. The step can run again",
         "undone": "It was done, and has been taken back. The step can run again",
        }),
    };
    let values: Vec<&String> = labels
        .as_object()
        .into_iter()
        .flat_map(|labels| labels.keys())
        .collect();
    let status = json!({"enum": values, "x-labels": labels, "title": "What is true at the peer"});
    let mut schema = requiring([("status", status), reason()]);
    if attempt.is_none_or(|attempt| !attempt.in_undo) {
        schema["properties"]["result"] = json!({"title": "The peer's answer", "description": "Give it if the case's rules read it."});
    }
    schema
}

fn subject_of(case: &CaseView, task: Option<&StepView>) -> String {
    match task.and_then(|task| task.key.as_ref()) {
        Some(key) => format!("{}, item {}", case.number, display::value(key)),
        None => case.number.into(),
    }
}

fn reason() -> (&'static str, Value) {
    let description = "It goes into the case's history, with your name.";
    (
        "reason",
        json!({"type": "string", "description": description}),
    )
}

/// The schema of an object that must have all of these fields.
fn requiring<const N: usize>(fields: [(&str, Value); N]) -> Value {
    let names: Vec<&str> = fields.iter().map(|(name, _)| *name).collect();
    json!({"required": names, "properties": Value::from_iter(fields)})
}
