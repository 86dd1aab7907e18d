use anyhow::Context;

use super::Project;
use crate::auth::Secret;
use crate::calendar::Exact;
use crate::config::Config;
use crate::dev::{Folder, data_folder};

/// Print a token signed with CASEWORK_JWT_SECRET, or without that with the secret of `casework dev`
#[derive(clap::Args)]
pub struct Token {
    /// Who the caller is
    #[arg(long, value_name = "ID")]
    sub: String,
    /// A role; give it again for more
    #[arg(long)]
    role: Vec<String>,
    #[arg(long)]
    tenant: Option<String>,
    /// How long it is valid
    #[arg(long, value_name = "DURATION", default_value = "8h", value_parser = |text: &str| Exact::try_from(text.to_owned()))]
    valid_for: Exact,
    #[command(flatten)]
    project: Project,
}

impl Token {
    pub fn run(self) -> anyhow::Result<()> {
        let of_dev = || std::fs::read_to_string(data_folder(&self.project.config).join(Folder::TOKEN_SECRET)).ok();
        let secret = std::env::var("CASEWORK_JWT_SECRET").ok().or_else(of_dev);
        let config = if self.project.config.exists() { Config::load(&self.project.config)? } else { Config::default() };
        let secret = Secret::new(
            secret.context("CASEWORK_JWT_SECRET is not set, and `casework dev` has not run here")?,
            &config.auth,
        )?;
        println!("{}", secret.sign(&self.sub, &self.role, self.tenant.as_deref(), self.valid_for.0)?);
        Ok(())
    }
}
