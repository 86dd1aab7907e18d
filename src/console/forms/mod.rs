//! Shows a command's form, and hands what was typed to the API.

mod fields;
mod form_specs;
mod submitted;

use askama::Template;
use axum::extract::{Path, Query, Request};
use axum::http::{Method, StatusCode};
use axum::response::{IntoResponse, Redirect};
use serde_json::json;

pub use submitted::Submitted;

use super::api_client::Reply;
use super::display::sentence;
use super::page::{Frame, PageError, PageResult, Section};
use super::session::Session;
use super::urls;
use crate::api::{Answer, AnsweredCase, Code, JobAnswer, ProblemBody};

use fields::{Control, Field, fields_of, input_of};
use form_specs::{FormSpec, LINKS};

#[derive(Template)]
#[template(path = "console/form.html", config = ".askama.toml")]
struct FormPage {
    frame: Frame,
    spec: FormSpec,
    fields: Vec<Field>,
    /// The idempotency key.
    key: String,
    /// Why the API refused the form.
    refusal: Vec<String>,
}

impl FormPage {
    async fn new(session: &Session, path: &[&str], values: &Submitted) -> Result<Self, PageError> {
        let spec = FormSpec::for_path(session, path, values.one("operation").parse().ok()).await?;
        let mut fields = fields_of(&spec.schema, &spec.current);
        for field in &mut fields {
            if let Some(value) = values.first(field.pointer.as_str()) {
                field.typed = value.into();
            }
        }
        let frame = session.frame(spec.section, &spec.title);
        Ok(Self {
            key: frame.fresh_key().to_string(),
            frame,
            spec,
            fields,
            refusal: Vec::new(),
        })
    }

    fn json_body(&self) -> String {
        let mut input = input_of(&self.fields);
        if let Some(name) = self.spec.emptied
            && let Some(fields) = input.as_object_mut()
        {
            fields.entry(name).or_insert(json!(null));
        }
        if self.spec.opens_case {
            let links = input
                .as_object_mut()
                .and_then(|input| input.shift_remove(LINKS));
            json!({"data": input, "links": links.unwrap_or(json!({}))}).to_string()
        } else {
            input.to_string()
        }
    }

    /// Puts each error at its field, and the rest at the top of the form.
    fn show_problem(&mut self, problem: ProblemBody) {
        let errors = problem.particulars.errors.unwrap_or_default();
        if errors.is_empty() {
            self.refusal.push(sentence(&problem.detail));
            return;
        }
        self.refusal
            .push("Nothing was done. Please correct the input.".into());
        for error in errors {
            let mut pointer = error.pointer;
            if self.spec.opens_case {
                pointer = match pointer.strip_prefix("/links") {
                    Some(link) => format!("/{LINKS}{link}"),
                    None => pointer.strip_prefix("/data").unwrap_or(&pointer).into(),
                };
            }
            match self.fields.iter_mut().find(|field| field.holds(&pointer)) {
                Some(field) => field.error = Some(format!("{} {}", field.label, error.detail)),
                None => self
                    .refusal
                    .push(sentence(format!("{pointer} {}", error.detail).trim())),
            }
        }
    }
}

/// A link can fill in fields through its query.
pub async fn show(
    session: Session,
    Path(path): Path<String>,
    Query(values): Query<Vec<(String, String)>>,
) -> PageResult {
    let path: Vec<&str> = path.split('/').collect();
    session
        .render(FormPage::new(&session, &path, &Submitted::from(values)).await?)
        .await
}

pub async fn submit(session: Session, Path(path): Path<String>, request: Request) -> PageResult {
    let submitted = Submitted::read(&session, request).await?;
    let path: Vec<&str> = path.split('/').collect();
    let mut form = FormPage::new(&session, &path, &submitted).await?;
    let body = form.json_body();
    // The command needs the memory that the case took while its form was made.
    session.release_replies();
    let mut headers = vec![
        ("content-type", "application/json"),
        ("idempotency-key", submitted.one("key")),
    ];
    if let Some(version) = submitted.first("version") {
        headers.push(("if-match", version));
    }
    let url = urls::with_query(
        &urls::api_path(&path),
        &[("operationId", submitted.one("operation"))],
    );
    let response = session
        .call(Method::POST, &url, &headers, body.into())
        .await?;
    let reply = Reply::collect(response).await?;
    if reply.status.is_success() {
        return Ok(Redirect::to(&next_page(form.spec, &path, &reply)?).into_response());
    }
    let problem: ProblemBody = reply.read()?;
    // After a lost answer the same key must be sent again. After going back and changing the form, a new one is needed.
    if let Some(key) = submitted.first("key")
        && problem.code != Code::IdempotencyKeyReused
    {
        form.key = key.into();
    }
    // A form that is sent again must still be for the round that its user saw.
    form.spec.operation = submitted.one("operation").parse().ok();
    form.show_problem(problem);
    Ok((reply.status, session.render(form).await?).into_response())
}

/// Where the user goes after the API has accepted a form.
fn next_page(spec: FormSpec, path: &[&str], reply: &Reply) -> Result<String, PageError> {
    if reply.status == StatusCode::NO_CONTENT {
        return Ok(urls::with_query("/console", &[("notice", "none-left")]));
    }
    Ok(match path {
        ["ops", "inbox" | "outbox" | "webhooks", _] => Section::Jobs.url().into(),
        ["ops", ..] => spec.back,
        ["cases", _, _, "packets"] => format!(
            "{}?job={}#packet",
            spec.back,
            reply.read::<JobAnswer>()?.job.id
        ),
        _ => match reply.read::<Answer>()?.case {
            Some(AnsweredCase::Read(case)) => urls::case_page(&case),
            // The command took the case out of the user's sight.
            _ => Section::Cases.url().into(),
        },
    })
}
