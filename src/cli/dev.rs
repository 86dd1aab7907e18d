//! `casework dev`: runs a project on private servers, and reloads it when a file changes.

use std::path::PathBuf;
use std::time::Duration;

use super::{Addresses, Project, print_error};
use crate::app::stop_signal;
use crate::config::{Config, yaml_files};
use crate::definition::{Definition, files_of_case_type};
use crate::dev::{self, DevSettings, Workshop};
use crate::telemetry;
use crate::terminal::{errln, outln};

const POLL_INTERVAL: Duration = Duration::from_millis(250);

/// Run the service on a private PostgreSQL and RabbitMQ, with simulated peers, and reload on save
///
/// The data stays in .casework/, beside the configuration. Given DATABASE_URL or AMQP_URL, it uses that server.
#[derive(clap::Args)]
pub struct Dev {
    #[command(flatten)]
    project: Project,
    #[command(flatten)]
    addresses: Addresses,
    /// A peer that you run yourself, and that is not to be simulated
    #[arg(long, value_name = "PEER")]
    real: Vec<String>,
}

impl Dev {
    pub async fn run(self) -> anyhow::Result<()> {
        let mut seen = self.files();
        let (config, definitions) = self.load()?;
        telemetry::log_for_a_terminal("info");
        let folder = dev::data_folder(&self.project.config);
        let settings = DevSettings {
            real_peers: self.real.clone(),
            metrics_listen: self.addresses.metrics_listen,
            ..DevSettings::new(folder, self.addresses.listen)
        };
        until_stopped(settings, async |workshop| {
            let address = workshop.serve(config, definitions).await?.app.address;
            outln!("The API is at http://{address}, its reference at http://{address}/docs, and the console at http://{address}/console.");
            outln!("For a token: casework token --sub ID --role ROLE");
            for (name, url) in workshop.private_urls() {
                outln!("{name}={url}");
            }
            outln!("\nSaving a file reloads it. Ctrl-C stops it.");
            loop {
                tokio::time::sleep(POLL_INTERVAL).await;
                let files = self.files();
                if files != seen {
                    seen = files;
                    self.reload(workshop).await;
                }
            }
        })
        .await
    }

    async fn reload(&self, workshop: &mut Workshop) {
        let (error, consequence) = match self.load() {
            Ok((config, definitions)) => match workshop.serve(config, definitions).await {
                Ok(_) => return outln!("Reloaded."),
                Err(error) => (error, "the service is stopped until you save again"),
            },
            Err(error) => (error, "nothing has changed"),
        };
        print_error(&error);
        outln!("Not reloaded: {consequence}.");
    }

    fn load(&self) -> anyhow::Result<(Config, Vec<Definition>)> {
        let (config, definitions) = self.project.load()?;
        for warning in self.project.warnings(&config, &definitions)? {
            errln!("{warning}\n");
        }
        Ok((config, definitions))
    }

    /// Each file that a reload reads, with its content. Changes are found by content, because
    /// editors replace a file in ways that its time does not always show.
    fn files(&self) -> Vec<(Option<Vec<u8>>, PathBuf)> {
        let mut paths = vec![self.project.config.clone()];
        if let Ok(config) = Config::load(&self.project.config) {
            for path in yaml_files(&config.case_types).unwrap_or_default() {
                paths.extend(files_of_case_type(&path));
            }
            for (.., calendar) in config.every_calendar() {
                paths.extend_from_slice(calendar.files());
            }
        }
        paths
            .into_iter()
            .map(|path| (std::fs::read(&path).ok(), path))
            .collect()
    }
}

/// Starts the servers, and does `work` until its end or a signal. The servers stop whatever happens.
pub async fn until_stopped(
    settings: DevSettings,
    work: impl AsyncFnOnce(&mut Workshop) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    let mut stop = std::pin::pin!(stop_signal()?);
    errln!("Starting the servers...");
    let mut workshop = tokio::select! {
        workshop = Workshop::open(settings) => workshop?,
        () = &mut stop => return Ok(()),
    };
    let result = tokio::select! {
        result = work(&mut workshop) => result,
        () = stop => Ok(()),
    };
    workshop.close().await;
    result
}
