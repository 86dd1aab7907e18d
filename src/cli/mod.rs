//! The command line: a file for each command.

mod backtest;
mod check;
mod demo;
mod dev;
mod failures;
mod graph;
mod import;
mod init;
mod schema;
mod serve;
mod service;
mod test;
mod token;
mod verify;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Args, Parser};

use crate::auth::Secret;
use crate::check::{
    calendar_warnings, child_data_warnings, child_warnings, cycle_warnings, setting_warnings,
    warnings, webhook_warnings,
};
use crate::config::{Config, Mistake, Mistakes, YamlFile};
use crate::definition::{Definition, load_folder};
use crate::dev::{Folder, data_folder};
use crate::terminal::errln;

const DEFAULT_LISTEN: &str = "127.0.0.1:8080";

/// Case management from one YAML file for each kind of case.
#[derive(Parser)]
#[command(name = "casework", version)]
enum Command {
    Serve(serve::Serve),
    Dev(dev::Dev),
    Demo(demo::Demo),
    Init(init::Init),
    Check(check::Check),
    Test(test::Test),
    Backtest(backtest::Backtest),
    Graph(graph::Graph),
    Failures(failures::Failures),
    Schema(schema::Schema),
    Token(token::Token),
    Import(import::Import),
    Verify(verify::Verify),
}

#[derive(Args)]
struct Project {
    /// The configuration file
    #[arg(long, env = "CASEWORK_CONFIG", default_value = "casework.yaml")]
    config: PathBuf,
}

/// Reads a setting from the environment. Secrets are never arguments, which show in the list of processes.
fn required(name: &str) -> anyhow::Result<String> {
    std::env::var(name)
        .ok()
        .filter(|value| !value.is_empty())
        .ok_or_else(|| anyhow::anyhow!("{name} is not set"))
}

impl Project {
    /// CASEWORK_JWT_SECRET, or else the secret of `casework dev`.
    fn secret(&self) -> anyhow::Result<Secret> {
        let of_dev =
            |_| std::fs::read_to_string(data_folder(&self.config).join(Folder::TOKEN_SECRET));
        let text = required("CASEWORK_JWT_SECRET")
            .or_else(of_dev)
            .map_err(|_| {
                anyhow::anyhow!(
                    "CASEWORK_JWT_SECRET is not set, and `casework dev` has not run here"
                )
            })?;
        let config = if self.config.exists() {
            Config::load(&self.config)?
        } else {
            Config::default()
        };
        Secret::new(text, &config.auth)
    }

    fn warnings(
        &self,
        config: &Config,
        definitions: &[Definition],
    ) -> Result<Vec<Mistake>, Mistakes> {
        let file = YamlFile::read(&self.config)?;
        let mut found = calendar_warnings(&file, config, chrono::Utc::now());
        found.extend(definitions.iter().flat_map(warnings));
        found.extend(webhook_warnings(&file, config, definitions));
        found.extend(setting_warnings(&file, config, definitions));
        found.extend(child_data_warnings(definitions));
        found.extend(cycle_warnings(definitions));
        found.extend(child_warnings(definitions));
        Ok(found)
    }

    fn load(&self) -> Result<(Config, Vec<Definition>), Mistakes> {
        let config = Config::load(&self.config)?;
        load_folder(&config).map(|definitions| (config, definitions))
    }
}

pub fn run() -> ExitCode {
    let result = match Command::parse() {
        Command::Serve(command) => block_on(command.run()),
        Command::Dev(command) => block_on(command.run()),
        Command::Demo(command) => block_on(command.run()),
        Command::Import(command) => block_on(command.run()),
        Command::Verify(command) => block_on(command.run()),
        Command::Init(command) => command.run(),
        Command::Check(command) => command.run(),
        Command::Test(command) => command.run(),
        Command::Backtest(command) => block_on(command.run()),
        Command::Graph(command) => command.run(),
        Command::Failures(command) => command.run(),
        Command::Schema(command) => command.run(),
        Command::Token(command) => command.run(),
    };
    match result.and_then(|()| check_output()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            print_error(&error);
            ExitCode::FAILURE
        }
    }
}

fn check_output() -> anyhow::Result<()> {
    match crate::terminal::failure() {
        Some(error) => anyhow::bail!("cannot write the output: {error}"),
        None => Ok(()),
    }
}

fn print_error(error: &anyhow::Error) {
    match error.downcast_ref::<Mistakes>() {
        Some(mistakes) => errln!("{mistakes}"),
        None => errln!("error: {error:#}"),
    }
}

fn block_on(work: impl Future<Output = anyhow::Result<()>>) -> anyhow::Result<()> {
    let runtime = tokio::runtime::Runtime::new()?;
    let result = runtime.block_on(work);
    // A name lookup that hangs must not keep the process from ending.
    runtime.shutdown_background();
    result
}

/// The addresses of a running service.
#[derive(clap::Args)]
struct Addresses {
    /// The address to listen on
    #[arg(long, env = "CASEWORK_LISTEN", default_value = DEFAULT_LISTEN)]
    listen: std::net::SocketAddr,
    /// An address that serves /metrics without a token, for scrapers on a private network
    #[arg(long, env = "CASEWORK_METRICS_LISTEN")]
    metrics_listen: Option<std::net::SocketAddr>,
}
