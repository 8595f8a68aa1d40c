//! What every task that talks to the API server shares.

use std::{
    path::PathBuf,
    sync::{Arc, atomic::Ordering::Relaxed},
};

use kube::Client;
use tokio::sync::{Mutex, mpsc};

use crate::{
    server::{Effect, Guard},
    time::Span,
};

pub struct Settings {
    pub namespace: String,
    /// Of the Service, the Lease and the webhook configuration.
    pub name: String,
    /// A namespace and a name.
    pub policy: Option<(String, String)>,
    pub certificates: Option<SelfManaged>,
    /// Where other replicas reach this one. Set only with leader election.
    pub advertise: Option<String>,
    pub watches_events: bool,
    pub caps: Caps,
}

/// For certificates that churnguard makes itself.
pub struct SelfManaged {
    pub secret: String,
    pub lifetime: Span,
    pub client_ca: Option<PathBuf>,
}

/// The most ChurnFindings to keep.
#[derive(Clone, Copy)]
pub struct Caps {
    pub per_namespace: usize,
    pub total: usize,
}

pub(super) struct Cluster {
    pub client: Client,
    pub guard: Arc<Guard>,
    pub settings: Settings,
    pub effects: Mutex<mpsc::Receiver<Effect>>,
}

impl Cluster {
    /// One task has had its first answer from the API server.
    pub fn started(&self) {
        self.guard.starting.fetch_sub(1, Relaxed);
    }
}
