use std::net::SocketAddr;

use super::{DEFAULT_LISTEN, Project};
use crate::app::stop_signal;
use crate::dev::{self, DevSettings};
use crate::telemetry;

/// Run the service on a private PostgreSQL and RabbitMQ, with simulated peers
///
/// The data stays in .casework/, beside the configuration. Given DATABASE_URL or AMQP_URL, it uses that server.
#[derive(clap::Args)]
pub struct Dev {
    #[command(flatten)]
    project: Project,
    /// The address to listen on
    #[arg(long, env = "CASEWORK_LISTEN", default_value = DEFAULT_LISTEN)]
    listen: SocketAddr,
    /// A peer that you run yourself, and that is not to be simulated
    #[arg(long, value_name = "PEER")]
    real: Vec<String>,
}

impl Dev {
    pub async fn run(self) -> anyhow::Result<()> {
        let (config, definitions) = self.project.load()?;
        telemetry::log_for_a_terminal("info");
        let folder = dev::data_folder(&self.project.config);
        let settings =
            DevSettings { real_peers: self.real, ..DevSettings::new(config, definitions, folder, self.listen) };
        let greet = async |dev: &dev::Dev| {
            println!("The API is at http://{0}, and its reference at http://{0}/docs.", dev.app.address);
            println!("For a token: casework token --sub ID --role ROLE");
            for (name, url) in dev.private_urls() {
                println!("{name}={url}");
            }
            Ok(())
        };
        run_until_stopped(settings, true, greet).await
    }
}

/// Starts everything, does `first`, and if it `stays` goes on until a signal. The servers stop whatever happens.
pub async fn run_until_stopped(
    settings: DevSettings,
    stays: bool,
    first: impl AsyncFnOnce(&dev::Dev) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    let mut stop = std::pin::pin!(stop_signal()?);
    eprintln!("Starting the servers...");
    let dev = tokio::select! {
        dev = dev::Dev::start(settings) => dev?,
        () = &mut stop => return Ok(()),
    };
    let session = async {
        first(&dev).await?;
        if stays {
            println!("\nCtrl-C stops it.");
            std::future::pending::<()>().await;
        }
        Ok(())
    };
    let result = tokio::select! {
        result = session => result,
        () = stop => Ok(()),
    };
    dev.stop().await;
    result
}
