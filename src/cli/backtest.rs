//! `casework backtest`: has a running service play its stored cases through a changed case type.

use std::path::PathBuf;

use anyhow::Context;
use serde_json::{Map, Value, json};

use super::Project;
use super::service::ServiceOptions;
use crate::config::Config;
use crate::definition::{Definition, read_case_type};
use crate::expr::json::plain;
use crate::terminal::outln;

/// Find the stored cases that a changed case type would have ended otherwise. It changes and sends nothing
///
/// It acts as CASEWORK_TOKEN, which needs `operator` and roles that read all of a case; without that, it signs such a token.
#[derive(clap::Args)]
pub struct Backtest {
    /// The changed case type
    file: PathBuf,
    /// A parameter of a list, for only some of the cases, such as closed=true
    #[arg(long, value_name = "NAME=VALUE")]
    filter: Vec<String>,
    #[command(flatten)]
    service: ServiceOptions,
    #[command(flatten)]
    project: Project,
}

impl Backtest {
    pub async fn run(self) -> anyhow::Result<()> {
        let candidate = Definition::from_file(
            read_case_type(&self.file)?,
            &Config::load(&self.project.config)?,
        )?;
        let mut filter = Map::new();
        for pair in &self.filter {
            let (name, value) = pair
                .split_once('=')
                .context("write a filter as NAME=VALUE")?;
            if let Value::Array(values) = filter.entry(name).or_insert(json!([])) {
                values.push(value.into());
            }
        }
        let service = self
            .service
            .connect(&self.project, "backtest", &[&candidate.case_type])?;
        let request = service
            .post("/v1/ops/backtests")
            .json(&json!({"definition": candidate.file.text, "filter": filter}));
        let job = service
            .follow(service.send(request).await?.json().await?, "cases")
            .await?;
        for line in service.get(&job["resultUrl"]).await?.text().await?.lines() {
            outln!("{}", describe(&serde_json::from_str(line)?));
        }
        let summary = &job["summary"];
        outln!(
            "{} same, {} differ, {} unknown, {} refused",
            summary["same"],
            summary["differ"],
            summary["unknown"],
            summary["refused"]
        );
        for (endings, count) in summary["endings"].as_object().into_iter().flatten() {
            outln!("  {count} {endings}");
        }
        if summary["partial"] == true {
            outln!("Some cases could not be read, or are not indexed yet, and were left out.");
        }
        Ok(())
    }
}

fn describe(line: &Value) -> String {
    let mut text = match line["newState"].as_str() {
        _ if line["outcome"] != "differ" => format!(
            "{}: {}: {}",
            plain(&line["number"]),
            plain(&line["outcome"]),
            plain(&line["reason"])
        ),
        new => format!(
            "{}: {} -> {}",
            plain(&line["number"]),
            plain(&line["state"]),
            new.unwrap_or("(unopened)")
        ),
    };
    if let Some(parting) = line.get("parting") {
        text += &format!(
            "; at {} ({}), {}",
            plain(&parting["input"]),
            plain(&parting["at"]),
            plain(&parting["difference"])
        );
    }
    text
}
