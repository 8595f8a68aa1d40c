//! The webhook, the probes and the page, and the relay between replicas.

mod answer;
mod body;
mod clock;
mod connections;
mod guard;
pub mod logging;
mod metrics;
mod pages;
mod recorder;
mod relay;
mod tls;
mod views;
mod webhook;

pub use connections::{Connections, Routes};
pub use guard::{Effect, Guard, PolicyState, Role};
pub use pages::{probes, ui};
pub use recorder::Recorder;
pub use tls::{Pem, Tls, TlsFiles};
pub use webhook::Webhook;
