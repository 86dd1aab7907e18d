//! The page on which a developer chooses how each simulated peer behaves, and reads the mail that was caught.

use askama::Template;
use axum::extract::Request;
use axum::response::{IntoResponse, Redirect};
use indexmap::IndexMap;
use strum::VariantArray;

use crate::console::forms::Submitted;
use crate::console::page::{Frame, PageError, PageResult, Section};
use crate::console::session::Session;
use crate::console::{CaughtMail, DevMode, PeerBehaviour, display};

#[derive(Template)]
#[template(path = "console/peers.html", config = ".askama.toml")]
struct PeersPage {
    frame: Frame,
    peers: IndexMap<String, PeerBehaviour>,
    behaviours: &'static [PeerBehaviour],
    mails: Vec<CaughtMail>,
}

pub async fn show(session: Session) -> PageResult {
    let peers = dev_mode(&session)?.behaviours.lock().clone();
    let mails = dev_mode(&session)?.mails.lock().clone();
    session
        .render(PeersPage {
            frame: session.frame(Section::Peers, "Simulated peers"),
            peers,
            behaviours: PeerBehaviour::VARIANTS,
            mails,
        })
        .await
}

pub async fn set_behaviour(session: Session, request: Request) -> PageResult {
    let form = Submitted::read(&session, request).await?;
    let unknown = || PageError::not_found("There is no such peer or behaviour.");
    let wanted = form.one("behaviour").parse().map_err(|_| unknown())?;
    let mut peers = dev_mode(&session)?.behaviours.lock();
    *peers.get_mut(form.one("peer")).ok_or_else(unknown)? = wanted;
    Ok(Redirect::to(Section::Peers.url()).into_response())
}

fn dev_mode(session: &Session) -> Result<&DevMode, PageError> {
    let dev_mode = session.console.dev_mode.as_ref();
    dev_mode.ok_or_else(|| PageError::not_found("Only `casework dev` simulates peers."))
}
