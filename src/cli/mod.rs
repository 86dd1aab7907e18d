//! The command line: a file for each command.

mod demo;
mod dev;
mod import;
mod serve;
mod token;
mod verify;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Args, Parser};

use crate::auth::Secret;
use crate::config::{Config, Mistakes};
use crate::definition::{Definition, load_folder};
use crate::dev::{Folder, data_folder};

const DEFAULT_LISTEN: &str = "127.0.0.1:8080";

/// Case management from one YAML file for each kind of case.
#[derive(Parser)]
#[command(name = "casework", version)]
enum Command {
    Serve(serve::Serve),
    Dev(dev::Dev),
    Demo(demo::Demo),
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

/// Not an argument: those show in the list of processes.
fn required(name: &str) -> anyhow::Result<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty()).ok_or_else(|| anyhow::anyhow!("{name} is not set"))
}

impl Project {
    /// CASEWORK_JWT_SECRET, or else the secret of `casework dev`.
    fn secret(&self) -> anyhow::Result<Secret> {
        let of_dev = |_| std::fs::read_to_string(data_folder(&self.config).join(Folder::TOKEN_SECRET));
        let text = required("CASEWORK_JWT_SECRET")
            .or_else(of_dev)
            .map_err(|_| anyhow::anyhow!("CASEWORK_JWT_SECRET is not set, and `casework dev` has not run here"))?;
        Secret::new(text, &if self.config.exists() { Config::load(&self.config)?.auth } else { Default::default() })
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
        Command::Token(command) => command.run(),
    };
    let Err(error) = result else { return ExitCode::SUCCESS };
    match error.downcast_ref::<Mistakes>() {
        Some(mistakes) => eprintln!("{mistakes}"),
        None => eprintln!("error: {error:#}"),
    }
    ExitCode::FAILURE
}

fn block_on(work: impl Future<Output = anyhow::Result<()>>) -> anyhow::Result<()> {
    let runtime = tokio::runtime::Runtime::new()?;
    let result = runtime.block_on(work);
    // A name lookup that hangs must not keep the process from ending.
    runtime.shutdown_background();
    result
}
