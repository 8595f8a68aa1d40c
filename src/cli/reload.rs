//! Follows the files that `serve` was given. A mounted one changes by a swap of symlinks, so its content is polled.

use std::{path::PathBuf, sync::Arc, time::Duration};

use super::input::read_policy;
use crate::{
    policy::Policy,
    server::{Guard, TlsFiles},
};

const POLICY_POLL: Duration = Duration::from_millis(400);
const CERTIFICATE_POLL: Duration = Duration::from_secs(1);

/// A file is loaded once it has read the same twice, so that a half-saved one is never put in force.
pub async fn follow_policy(path: PathBuf, guard: Arc<Guard>) {
    let (mut previous, mut loaded) = (None, None);
    loop {
        tokio::time::sleep(POLICY_POLL).await;
        let read = match read_policy(&path) {
            Err(error) if error.kind() != std::io::ErrorKind::NotFound => {
                guard.set_health(
                    "read-policy",
                    Err(format!("cannot read --policy {}: {error}; keeping the last good policy", path.display())),
                );
                continue;
            }
            read => Some(read.ok()),
        };
        guard.set_healthy("read-policy");
        if read == previous && read != loaded {
            guard.load_policy(
                &path.display().to_string(),
                read.iter().flatten().next().map(|bytes| Policy::parse(bytes)),
                false,
            );
            loaded.clone_from(&read);
        }
        previous = read;
    }
}

pub async fn follow_certificate(files: TlsFiles, guard: Arc<Guard>) {
    loop {
        tokio::time::sleep(CERTIFICATE_POLL).await;
        let outcome = files.read().and_then(|pem| guard.tls.install(pem));
        guard.set_health("certificate", outcome.map_err(|error| format!("{error}; keeping the certificate in use")));
    }
}
