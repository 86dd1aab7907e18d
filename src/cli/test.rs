//! `casework test`: plays a project's scenarios.

use std::path::{Path, PathBuf};

use anyhow::Context;
use serde_json::Value;

use super::Project;
use super::service::ServiceOptions;
use crate::case::is_number;
use crate::check::{Coverage, Scenarios, Verdict};
use crate::config::{Mistakes, YamlFile, yaml_files};
use crate::definition::Definition;
use crate::terminal::outln;

/// Play the scenarios on the real rules, without any server, and list the transitions that none takes
#[derive(clap::Args)]
pub struct Test {
    #[command(flatten)]
    project: Project,
    /// Scenario files [default: those in scenarios/, beside the configuration]
    files: Vec<PathBuf>,
    /// Fail if a transition has no scenario
    #[arg(long)]
    strict: bool,
    /// First write the case with this number, from a running casework, to scenarios/. It signs in as `backtest` does
    #[arg(long, value_name = "CASE", conflicts_with = "files")]
    from: Option<String>,
    #[command(flatten)]
    service: ServiceOptions,
}

impl Test {
    async fn write_scenario(
        &self,
        number: &str,
        path: &Path,
        definitions: &[Definition],
    ) -> anyhow::Result<()> {
        anyhow::ensure!(is_number(number), "`{number}` is not a case's number");
        anyhow::ensure!(!path.exists(), "{} exists already", path.display());
        let types: Vec<_> = definitions.iter().map(|each| &*each.case_type).collect();
        let service = self.service.connect(&self.project, "test", &types)?;
        let found: Value = service
            .get(&format!("/v1/ops/cases?q={number}").into())
            .await?
            .json()
            .await?;
        let type_name = found["items"][0]["type"]
            .as_str()
            .with_context(|| format!("there is no case {number}"))?;
        let id = found["items"][0]["id"].as_str().unwrap_or(number);
        let text = service
            .get(&format!("/v1/ops/cases/{type_name}/{id}/scenario").into())
            .await?
            .text()
            .await?;
        std::fs::create_dir_all(path.with_file_name(""))?;
        std::fs::write(path, text).with_context(|| format!("cannot write {}", path.display()))?;
        outln!("Wrote {}. It holds the case's data.", path.display());
        Ok(())
    }

    pub fn run(self) -> anyhow::Result<()> {
        let (config, definitions) = self.project.load()?;
        let folder = self.project.config.with_file_name("scenarios");
        let files = if let Some(number) = &self.from {
            let path = folder.join(format!("{number}.yaml"));
            super::block_on(self.write_scenario(number, &path, &definitions))?;
            vec![path]
        } else if self.files.is_empty() {
            yaml_files(&folder).map_err(Mistakes::from)?
        } else {
            self.files
        };
        let mut coverage = Coverage::default();
        let mut passed = 0;
        let mut failures = Vec::new();
        for path in files {
            let verdicts = YamlFile::read(&path)
                .map_err(Mistakes::from)
                .and_then(|file| Scenarios::run(&file, &config, &definitions, &mut coverage));
            let verdicts = match verdicts {
                Ok(verdicts) => verdicts,
                Err(Mistakes(mistakes)) => {
                    failures.extend(mistakes);
                    continue;
                }
            };
            for Verdict { scenario, failure } in verdicts {
                if let Some(failure) = failure {
                    outln!("FAILED {}: {scenario}", path.display());
                    failures.push(failure);
                } else {
                    outln!("ok     {}: {scenario}", path.display());
                    passed += 1;
                }
            }
        }
        for failure in &failures {
            outln!("\n{failure}");
        }
        let mut uncovered = 0;
        for case_type in definitions
            .iter()
            .map(|definition| &definition.case_type)
            .filter(|_| self.from.is_none())
        {
            let gaps = coverage.gaps(case_type);
            if !gaps.is_empty() {
                outln!(
                    "\nNo scenario takes these transitions of `{}`:\n  {}",
                    case_type.name,
                    gaps.join("\n  ")
                );
            }
            uncovered += gaps.len();
        }
        let mut summary = format!("{passed} passed, {} failed", failures.len());
        if self.from.is_none() {
            summary += &format!(", {uncovered} transition(s) not covered");
        }
        anyhow::ensure!(
            failures.is_empty() && (uncovered == 0 || !self.strict),
            summary
        );
        outln!("\n{summary}");
        Ok(())
    }
}
