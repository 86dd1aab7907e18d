//! A running casework, for the commands that call its API.

use std::time::Duration;

use anyhow::{Context, bail, ensure};
use indicatif::{ProgressBar, ProgressStyle};
use itertools::Itertools;
use reqwest::{Client, RequestBuilder, Response};
use serde_json::Value;

use super::{DEFAULT_LISTEN, Project, required};
use crate::auth::COMMAND_CLAIM;
use crate::definition::CaseType;
use crate::engine::OPERATOR;
use crate::peers::{Trust, new_client};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const TOKEN_LIFETIME: Duration = Duration::from_secs(24 * 3600);

#[derive(clap::Args)]
pub struct ServiceOptions {
    /// The tenant, for the token that it signs
    #[arg(long)]
    tenant: Option<String>,
    #[arg(long, env = "CASEWORK_URL", default_value_t = format!("http://{DEFAULT_LISTEN}"))]
    url: String,
}

pub struct Service {
    client: Client,
    base: String,
    token: String,
}

impl ServiceOptions {
    /// It acts as CASEWORK_TOKEN. Without that, it signs a token for an operator who may read all of the cases of `types`.
    pub fn connect(
        &self,
        project: &Project,
        subject: &str,
        types: &[&CaseType],
    ) -> anyhow::Result<Service> {
        let staff = types
            .iter()
            .flat_map(|each| &each.access.all)
            .map(|grant| &grant.role);
        let readers = types
            .iter()
            .flat_map(|each| each.protections())
            .flat_map(|each| each.readers.iter().flatten());
        let roles = staff
            .chain(readers)
            .map(|role| role.as_str())
            .chain([OPERATOR])
            .unique()
            .collect_vec();
        let token = match required("CASEWORK_TOKEN") {
            Ok(token) => token,
            Err(_) => {
                let secret = project.secret()?;
                let mut claims =
                    secret.claims(subject, &roles, self.tenant.as_deref(), TOKEN_LIFETIME);
                claims[COMMAND_CLAIM] = true.into();
                secret.sign_claims(&claims)?
            }
        };
        let base = self.url.trim_end_matches('/');
        Ok(Service {
            client: new_client(CONNECT_TIMEOUT, Trust::for_url(base, None))?,
            base: base.into(),
            token,
        })
    }
}

impl Service {
    pub fn post(&self, path: &str) -> RequestBuilder {
        self.client.post(format!("{}{path}", self.base))
    }

    pub async fn send(&self, request: RequestBuilder) -> anyhow::Result<Response> {
        let response = request.bearer_auth(&self.token).send().await;
        let response = response.with_context(|| format!("no casework answers at {}", self.base))?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        let problem = response.json::<Value>().await.unwrap_or_default();
        bail!("{}", problem["detail"].as_str().unwrap_or(status.as_str()))
    }

    /// `path` is a link from an answer.
    pub async fn get(&self, path: &Value) -> anyhow::Result<Response> {
        let url = format!("{}{}", self.base, path.as_str().unwrap_or_default());
        self.send(self.client.get(url).header("prefer", "wait=1"))
            .await
    }

    /// Shows the job's progress, and returns it once it has succeeded.
    pub async fn follow(&self, mut answer: Value, items: &str) -> anyhow::Result<Value> {
        let style = ProgressStyle::with_template(&format!(
            "{{wide_bar}} {{pos}}/{{len}} {items}, {{eta}} to go"
        ))?;
        let bar = ProgressBar::no_length().with_style(style);
        while answer["completed"] == false {
            answer = self.get(&answer["statusUrl"]).await?.json().await?;
            let progress = &answer["job"]["progress"];
            bar.set_length(progress["total"].as_u64().unwrap_or(0));
            bar.set_position(progress["done"].as_u64().unwrap_or(0));
        }
        bar.finish_and_clear();
        let job = answer["job"].take();
        let error = job["error"].as_str().unwrap_or("it was cancelled");
        ensure!(
            job["status"] == "succeeded",
            "the job did not finish: {error}"
        );
        Ok(job)
    }
}
