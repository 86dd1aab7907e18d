//! `casework check`: reports the mistakes and warnings in a project's files.

use std::path::{Path, PathBuf};

use itertools::Itertools;
use serde_json::json;

use super::Project;
use crate::check::breaking_changes;
use crate::config::{Config, Mistake, Mistakes, Severity, yaml_files};
use crate::definition::{Definition, load_each, read_case_type};
use crate::terminal::{errln, outln};

/// Find the mistakes in the configuration and the case types, without any server
#[derive(clap::Args)]
pub struct Check {
    #[command(flatten)]
    project: Project,
    /// An earlier case type, or a folder of them: report what today's versions break
    #[arg(long, value_name = "OLD")]
    against: Option<PathBuf>,
    #[arg(long, value_enum, default_value = "text")]
    format: Format,
    /// Fail on warnings too
    #[arg(long)]
    strict: bool,
}

#[derive(Clone, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

impl Check {
    pub fn run(self) -> anyhow::Result<()> {
        let found = self.findings().unwrap_or_else(|mistakes| mistakes.0);
        let errors = found
            .iter()
            .filter(|finding| finding.severity == Severity::Error)
            .count();
        let summary = format!("{errors} error(s), {} warning(s)", found.len() - errors);
        match self.format {
            Format::Text => {
                for finding in &found {
                    outln!("{finding}\n");
                }
            }
            Format::Json => outln!("{:#}", json!({"findings": found})),
        }
        if found.len() > errors && matches!(self.format, Format::Text) {
            errln!(
                "To accept a warning, write `# accept: REASON` on its line, or on a line of its own above that."
            );
        }
        anyhow::ensure!(errors == 0, summary);
        anyhow::ensure!(
            found.is_empty() || !self.strict,
            "{summary}, and --strict allows none"
        );
        errln!("{summary}");
        Ok(())
    }

    fn findings(&self) -> Result<Vec<Mistake>, Mistakes> {
        let config = Config::load(&self.project.config)?;
        let (definitions, mut found) = load_each(&config)?;
        let all_load = found.is_empty();
        print_users_of_parts(&definitions);
        found.extend(self.project.warnings(&config, &definitions)?);
        // What the configuration says about a type that does not load would seem to be about nothing.
        found.retain(|each| {
            all_load
                || each.severity == Severity::Error
                || Path::new(&each.file) != self.project.config
        });
        // A type that does not load would be reported as gone.
        if all_load && let Some(old) = &self.against {
            found.extend(changes_since(old, &config, &definitions)?);
        }
        Ok(found)
    }
}

fn changes_since(
    old: &Path,
    config: &Config,
    definitions: &[Definition],
) -> Result<Vec<Mistake>, Mistakes> {
    let mut found = Vec::new();
    let paths = if old.is_dir() {
        yaml_files(old)?
    } else {
        vec![old.into()]
    };
    let earlier: Vec<Definition> = paths
        .iter()
        .map(|path| Ok::<_, Mistakes>(Definition::unchecked(read_case_type(path)?, config)?))
        .try_collect()?;
    for old in earlier {
        match definitions
            .iter()
            .find(|new| new.case_type.name == old.case_type.name)
        {
            Some(new) => found.extend(breaking_changes(&old, new)),
            None => found.push(Mistake::in_file(
                &old.file.name,
                format!("breaks callers: the type `{}` is gone", old.case_type.name),
            )),
        }
    }
    Ok(found)
}

fn print_users_of_parts(definitions: &[Definition]) {
    let uses = definitions.iter().flat_map(|each| {
        each.file
            .parts()
            .map(|part| (part, each.case_type.name.as_str()))
    });
    for (part, types) in uses.into_group_map().into_iter().sorted() {
        errln!(
            "A change to {part} needs a new version of: {}.",
            types.join(", ")
        );
    }
}
