//! A simulated mail server. It keeps what it is sent, for the console and the demonstration.

use std::sync::Arc;

use itertools::Itertools;
use mail_parser::{MessageParser, MimeHeaders};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

use super::{SLOWNESS, SimulatedPeers};
use crate::console::{CaughtMail, PeerBehaviour};

const KEPT_MAILS: usize = 100;

pub async fn serve(listener: TcpListener, peer: String, peers: Arc<SimulatedPeers>) {
    let mut sessions = JoinSet::new();
    while let Ok((stream, _)) = listener.accept().await {
        while sessions.try_join_next().is_some() {}
        sessions.spawn(converse(
            stream,
            peers.behaviour(&peer).unwrap_or_default(),
            peers.clone(),
        ));
    }
}

async fn converse(
    stream: TcpStream,
    behaviour: PeerBehaviour,
    peers: Arc<SimulatedPeers>,
) -> std::io::Result<()> {
    match behaviour {
        PeerBehaviour::Slow => tokio::time::sleep(SLOWNESS).await,
        PeerBehaviour::Silent => std::future::pending().await,
        _ => {}
    }
    let (reader, mut writer) = stream.into_split();
    let mut lines = BufReader::new(reader).lines();
    writer.write_all(b"220 simulated\r\n").await?;
    while let Some(line) = lines.next_line().await? {
        let reply = match (line.get(..4).unwrap_or_default(), behaviour) {
            ("EHLO", _) => "250-simulated\r\n250-8BITMIME\r\n250 SMTPUTF8\r\n",
            ("RCPT", PeerBehaviour::Refusing) => "550 no such recipient\r\n",
            ("RCPT", PeerBehaviour::Failing) => "451 try again later\r\n",
            ("QUIT", _) => return writer.write_all(b"221 bye\r\n").await,
            ("DATA", _) => {
                writer.write_all(b"354 go on\r\n").await?;
                let mut text = String::new();
                while let Some(line) = lines.next_line().await?.filter(|line| line != ".") {
                    // The sender has doubled a dot at the start of a line.
                    text.push_str(line.strip_prefix('.').unwrap_or(&line));
                    text.push_str("\r\n");
                }
                let mut caught = peers.mails.lock();
                caught.splice(..0, read(&text));
                caught.truncate(KEPT_MAILS);
                "250 caught\r\n"
            }
            _ => "250 ok\r\n",
        };
        writer.write_all(reply.as_bytes()).await?;
    }
    Ok(())
}

fn read(text: &str) -> Option<CaughtMail> {
    let mail = MessageParser::default().parse(text)?;
    Some(CaughtMail {
        at: chrono::Utc::now(),
        to: mail
            .to()?
            .iter()
            .filter_map(|recipient| recipient.address())
            .join(", "),
        subject: mail.subject().unwrap_or_default().into(),
        text: mail.body_text(0).unwrap_or_default().trim_end().into(),
        attachments: mail
            .attachments()
            .filter_map(|part| Some(part.attachment_name()?.into()))
            .collect(),
    })
}
