//! The command line: a file for each command.

mod demo;
mod dev;
mod serve;
mod token;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Args, Parser};

use crate::config::{Config, Mistakes};
use crate::definition::{Definition, load_folder};

const DEFAULT_LISTEN: &str = "127.0.0.1:8080";

/// Case management from one YAML file for each kind of case.
#[derive(Parser)]
#[command(name = "casework", version)]
enum Command {
    Serve(serve::Serve),
    Dev(dev::Dev),
    Demo(demo::Demo),
    Token(token::Token),
}

#[derive(Args)]
struct Project {
    /// The configuration file
    #[arg(long, env = "CASEWORK_CONFIG", default_value = "casework.yaml")]
    config: PathBuf,
}

impl Project {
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
