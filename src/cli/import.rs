//! `casework import`: uploads a file to a running service, and follows the job that imports it.

use std::path::PathBuf;

use anyhow::{Context, ensure};
use itertools::Itertools;
use reqwest::multipart::{Form, Part};
use serde_json::Value;

use super::Project;
use super::service::ServiceOptions;
use crate::config::{Mistakes, YamlFile};
use crate::jobs::import::{DateOrder, DecimalSign, ImportMap, Options};
use crate::terminal::outln;

/// Bring existing cases into a running casework, from CSV, .xlsx, JSON or JSON Lines. It is safe to run again
///
/// It acts as CASEWORK_TOKEN, which needs the role `operator`; without that, it signs a token as `casework token` does.
#[derive(clap::Args)]
pub struct Import {
    /// The case type
    #[arg(value_name = "TYPE")]
    type_name: String,
    file: PathBuf,
    /// A YAML file that says what the file's columns and values stand for
    #[arg(long, value_name = "FILE")]
    map: Option<PathBuf>,
    /// Change nothing, and report what would go wrong
    #[arg(long)]
    dry_run: bool,
    /// Mend each case whose row has changed, if nothing has touched it since its import
    #[arg(long)]
    replace: bool,
    /// How to read a date such as 01/02/2027
    #[arg(long)]
    dates: Option<DateOrder>,
    /// How to read a number such as 1.234
    #[arg(long)]
    decimal: Option<DecimalSign>,
    #[command(flatten)]
    service: ServiceOptions,
    #[command(flatten)]
    project: Project,
}

impl Import {
    pub async fn run(self) -> anyhow::Result<()> {
        let form = self.form().await?;
        let server = self.service.connect(&self.project, "import", &[])?;
        let options = Options {
            type_name: self.type_name.clone(),
            dry_run: self.dry_run,
            replace: self.replace,
            dates: self.dates,
            decimal: self.decimal,
        };
        let upload = server.post("/v1/ops/imports");
        let answer = server
            .send(upload.query(&options).multipart(form))
            .await?
            .json()
            .await?;
        let job = server.follow(answer, "rows").await?;

        for line in server.get(&job["resultUrl"]).await?.text().await?.lines() {
            let reported: Value = serde_json::from_str(line)?;
            let error = reported["error"].as_str().unwrap_or_default();
            outln!("{}:{}: {error}", self.file.display(), reported["row"]);
        }
        let summary = &job["summary"];
        let counts = summary.as_object().into_iter().flatten();
        outln!(
            "{}",
            counts
                .map(|(outcome, count)| format!("{count} {outcome}"))
                .join(", ")
        );
        ensure!(
            summary["failed"].is_null(),
            "some rows failed; mend them and run it again"
        );
        ensure!(
            summary["differing"].is_null(),
            "some rows differ from those that were imported, and were skipped; see --replace"
        );
        Ok(())
    }

    async fn form(&self) -> anyhow::Result<Form> {
        let mut form = Form::new();
        if let Some(path) = &self.map {
            let map = YamlFile::read(path).map_err(Mistakes::from)?;
            form = form.part(
                "map",
                Part::text(map.text.clone()).file_name(map.name.clone()),
            );
            // A slip in the map shows before a long upload.
            ImportMap::from_file(map)?;
        }
        let file = Part::file(&self.file)
            .await
            .with_context(|| format!("cannot read {}", self.file.display()))?;
        Ok(form.part("file", file))
    }
}
